import pytest
from langchain_core.globals import set_llm_cache
from langchain_openai import ChatOpenAI, OpenAI

from cag_serve.langchain import CagCache

QUESTION, REWORDING = "How do I reset my password?", "How can I reset my password?"


@pytest.fixture
def cache(tmp_path):
    cache = CagCache(data_dir=tmp_path)
    set_llm_cache(cache)
    yield cache
    set_llm_cache(None)
    cache.close()


def test_chat_openai_against_the_server(server, upstream):
    model = ChatOpenAI(model="cag", base_url=f"{server.url}/v1", api_key="none")
    assert model.invoke(QUESTION).content == "".join(
        chunk.content for chunk in model.stream(REWORDING)
    )
    assert len(upstream.calls) == 1


async def test_set_llm_cache_sync_and_async(cache, upstream):
    model = ChatOpenAI(model="m", base_url=upstream.url, api_key="none")
    text = model.invoke(QUESTION).content
    assert model.invoke(REWORDING).content == (await model.ainvoke(REWORDING)).content == text
    assert len(upstream.calls) == 1
    assert (await model.ainvoke([("system", "Be brief."), ("human", QUESTION)])).content != text
    assert model.invoke(QUESTION, temperature=0.2).content != text
    await cache.aclear()
    model.invoke(QUESTION)
    assert len(upstream.calls) == 4


def test_plain_prompts_are_cached_and_cut_off_answers_are_not(cache, upstream):
    model = OpenAI(model="m", base_url=upstream.url, api_key="none")
    upstream.answer, upstream.finish = lambda body: "Use the link.", "length"
    model.invoke(QUESTION)
    upstream.finish = "stop"
    assert model.invoke(QUESTION) == model.invoke(REWORDING) == "Use the link."
    assert len(upstream.calls) == 2

"""CagCache behind chat models whose messages hold more than a string."""

import gc
from enum import Enum

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_openai import ChatOpenAI
from pydantic import BaseModel, create_model

from cag_serve.langchain import CagCache
from cag_serve.langchain.prompts import request_of

QUESTION = "How do I reset my password?"
REWORDING = "How can I reset my password?"
TEXT = {"type": "text", "text": "Use the link."}
FinishReason = Enum("FinishReason", "STOP MAX_TOKENS")


class Advice(BaseModel):
    step: str


class Scripted(BaseChatModel):
    reply: AIMessage
    calls: int = 0

    @property
    def _llm_type(self):
        return "scripted"

    def _generate(self, messages, *_, **__):
        self.calls += 1
        return ChatResult(generations=[ChatGeneration(message=self.reply.model_copy(deep=True))])


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    cache = CagCache(data_dir=tmp_path_factory.mktemp("data"), cache={"audit_rate": 0})
    yield cache
    cache.close()


@pytest.fixture
def cache(opened):
    opened.clear()
    return opened


@pytest.mark.parametrize("ending", ["STOP", FinishReason.STOP])
def test_blocks_come_back_whole_and_reasoning_only_for_its_own_question(cache, ending):
    blocks = [{"type": "thinking", "thinking": "They forgot it."}, TEXT | {"id": "m1"}]
    reply = AIMessage(
        blocks,
        additional_kwargs={"reasoning": "They forgot it."},
        response_metadata={"finish_reason": ending, "model_name": "gemini"},
    )
    model = Scripted(reply=reply, cache=cache)
    model.invoke(QUESTION)
    for _ in range(2):
        exact = model.invoke(QUESTION)
        assert (exact.content, exact.additional_kwargs) == (blocks, reply.additional_kwargs)
        assert exact.response_metadata["model_name"] == "gemini"
        exact.content[1]["text"] = "Changed by the caller."
    semantic = model.invoke(REWORDING)
    assert (semantic.content, semantic.additional_kwargs) == ([TEXT], {})
    assert model.calls == 1


@pytest.mark.parametrize(
    "reply",
    [
        AIMessage([TEXT], response_metadata={"finish_reason": FinishReason.MAX_TOKENS}),
        AIMessage([TEXT], response_metadata={"status": "incomplete"}),
        AIMessage([TEXT, {"type": "refusal", "refusal": "No."}]),
        AIMessage([TEXT], additional_kwargs={"audio": {"id": "a"}}),
        AIMessage([TEXT], additional_kwargs={"function_call": {"name": "f"}}),
        AIMessage([TEXT], additional_kwargs={"signature": b"\xff"}),
    ],
)
def test_what_cannot_come_back_whole_is_not_stored(cache, reply):
    model = Scripted(reply=reply, cache=cache)
    model.batch([QUESTION])
    model.invoke(QUESTION)
    assert model.calls == 2


def test_a_block_with_no_type_counts_towards_the_scope(cache):
    model = Scripted(reply=AIMessage("Use the link."), cache=cache)
    for picture in ("a", "a", "b"):
        model.invoke([HumanMessage([{"text": QUESTION}, {"image": {"source": picture}}])])
    assert model.calls == 2


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
@pytest.mark.parametrize("responses", [False, True])
def test_structured_output_through_chat_and_responses(cache, server, upstream, method, responses):
    text = '{"step": "Use the link."}'
    call = {"id": "c1", "type": "function", "function": {"name": "Advice", "arguments": text}}
    upstream.answer = lambda body: {"tool_calls": [call]} if "tools" in body else text
    model = ChatOpenAI(
        model="cag",
        base_url=f"{server.url}/v1",
        api_key="none",
        default_headers={"Cache-Control": "no-store"},  # so that only CagCache can hit
        use_responses_api=responses,
        cache=cache,
    ).with_structured_output(Advice, method=method)
    assert model.invoke(QUESTION) == model.invoke(QUESTION) == Advice(step="Use the link.")
    assert len(upstream.calls) == 1


def test_a_schema_with_other_fields_has_another_scope():
    def options_under(**fields):
        gc.collect()
        schema = create_model("Reply", **fields)
        return request_of(QUESTION, str([("response_format", schema)]), "default").options

    assert options_under(step=str) == options_under(step=str) != options_under(steps=list[str])

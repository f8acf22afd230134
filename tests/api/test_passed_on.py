"""What passes between a client and the upstream beside the question and the answer."""

import anthropic
import numpy as np
import openai
import pytest
from aiohttp import web
from langchain_openai import OpenAIEmbeddings

from cag_serve.api.formats import responses, wire
from cag_serve.api.formats.render import cag_object
from cag_serve.core.errors import BadRequest
from cag_serve.core.reply import Grounding, Outcome

QUESTION = "How do I reset my password?"
USER = {"role": "user", "content": QUESTION}
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
DETAILS = {
    "prompt_tokens_details": {"cached_tokens": 7},
    "completion_tokens_details": {"reasoning_tokens": 2},
}


def test_usage_details_and_request_ids_reach_the_client(server, upstream):
    body = {
        "choices": [{"message": {"content": "Use the link."}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5} | DETAILS,
    }
    headers = {"x-request-id": "r1", "x-ratelimit-remaining-requests": "9"}
    upstream.answer = lambda _: web.json_response(body, headers=headers)
    asked = {"messages": [USER], "input": QUESTION, "max_tokens": 9}
    usages = {}
    for route in ("chat/completions", "responses", "messages"):
        _, reply, got = server.http("POST", f"/v1/{route}", asked, cache_control="no-store")
        assert {name: got[name] for name in headers} == headers
        usages[route] = reply["usage"]
    assert usages["chat/completions"].items() >= DETAILS.items()
    assert usages["responses"]["input_tokens_details"]["cached_tokens"] == 7
    assert usages["responses"]["output_tokens_details"]["reasoning_tokens"] == 2
    assert usages["messages"]["input_tokens"] == 3
    assert usages["messages"]["cache_read_input_tokens"] == 7


def test_a_fallbacks_answer_bears_its_name(serve, upstream):
    down = {"error": {"message": "Down."}}
    upstream.answer = lambda body: (
        "Use the link." if body["model"] == "spare" else web.json_response(down, status=503)
    )
    server = serve(model={"retries": 0, "fallbacks": [{"base_url": upstream.url, "name": "spare"}]})
    assert server.client.chat.completions.create(model="cag", messages=[USER]).model == "spare"


def test_billing_and_prompt_cache_options_go_upstream_and_split_nothing(server, upstream):
    options = {"service_tier": "flex", "prompt_cache_retention": "24h", "store": False}
    server.client.responses.create(model="cag", input=QUESTION, **options)
    assert upstream.calls[0].items() >= options.items()
    assert server.ask(QUESTION).cache == "exact"


def test_a_tool_loop_through_responses_keeps_reasoning_and_signatures(server, upstream):
    signed = CALL | {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    calling = {"content": None, "reasoning_content": "Hm.", "tool_calls": [signed]}
    upstream.answer = lambda body: "Sun." if body["messages"][-1]["role"] == "tool" else calling
    fields = {
        "model": "cag",
        "tools": [{"type": "function", "name": "weather", "parameters": {}, "strict": False}],
        "reasoning": {"summary": "auto"},
    }
    with server.client.responses.stream(input=[USER], **fields) as stream:
        streamed = stream.get_final_response()
    replayed = server.client.responses.create(input=[USER], **fields)
    assert replayed.cag["cache"] == "exact"
    for response in (streamed, replayed):
        assert response.output[0].summary[0].text == "Hm."
        id = response.output[-1].call_id
        result = {"type": "function_call_output", "call_id": id, "output": id}
        answer = server.client.responses.create(input=[USER, *response.output, result], **fields)
        assert answer.output_text == "Sun."
        expected = {"role": "assistant"} | calling | {"tool_calls": [signed | {"id": id}]}
        assert upstream.calls[-1]["messages"][1] == expected


def test_responses_take_their_own_refusals_and_skip_foreign_reasoning():
    refusal = {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]}
    foreign = {"type": "reasoning", "encrypted_content": "gAAAA"}
    chat = responses.as_chat({"input": [USER, foreign, refusal, USER]})
    assert chat["messages"] == [USER, {"role": "assistant", "content": "No."}, USER]


def test_stale_if_error_is_read_from_cache_control():
    def controls(header):
        return wire.to_request(wire.Generating(), {}, [USER], header).controls

    assert controls("max-age=5, stale-if-error=60").stale_if_error == 60
    assert controls("max-age=5").stale_if_error is None
    with pytest.raises(BadRequest, match="stale-if-error"):
        controls("stale-if-error=soon")


def test_an_older_answers_sources_have_every_field():
    older = {"id": "a", "title": "A", "snippet": "..."}
    shown = cag_object(Outcome("exact", Grounding(sources=[older, older | {"page": 2}])))["sources"]
    assert shown[0] == older | {"section": None, "page": None, "url": None}
    assert shown[1]["page"] == 2


def test_langchain_embeds_long_chunks_and_is_told_about_token_ids(server):
    embeddings = OpenAIEmbeddings(
        model="cag", base_url=f"{server.url}/v1", api_key="none", check_embedding_ctx_length=False
    )
    fruit = "Bananas are yellow. " * 100
    both, start, end = np.array(
        embeddings.embed_documents([fruit + f"{QUESTION} " * 50, "Bananas are yellow.", QUESTION])
    )
    assert np.linalg.norm(both) == pytest.approx(1, abs=1e-5)
    assert min(both @ start, both @ end) > 0.3 > start @ end
    with pytest.raises(openai.BadRequestError, match="8192 tokens"):
        embeddings.embed_query("word " * 9000)
    with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length=False"):
        server.client.embeddings.create(model="cag", input=[[9906, 1917]])


def test_fields_beside_the_choices_reach_the_client_and_replace_none_of_ours(server, upstream):
    cited = {"url": "https://example.com", "title": "Help", "start_index": 0, "end_index": 3}
    notes = [{"type": "url_citation", "url_citation": cited}]
    beside = {"service_tier": "flex", "citations": [cited["url"]]}
    choice = {
        "message": {"content": "Use the link.", "annotations": notes},
        "finish_reason": "stop",
    }
    body = {"choices": [choice], "id": "theirs", "cag": {"cache": "exact"}} | beside
    upstream.answer = lambda _: web.json_response(body)
    asked = {"model": "cag", "messages": [USER], "extra_headers": {"Cache-Control": "no-cache"}}
    whole = server.client.chat.completions.create(**asked)
    *_, last = server.client.chat.completions.create(stream=True, **asked)
    for reply in (whole, last):
        assert reply.to_dict().items() >= beside.items()
        assert reply.id != "theirs" and reply.cag["cache"] == "bypass"
    hit = server.client.responses.create(model="cag", input=QUESTION)
    assert hit.output[0].content[0].annotations[0].to_dict() == cited | {"type": "url_citation"}

    findings = {"innererror": {"code": "ResponsibleAIPolicyViolation"}}
    refusal = {"error": {"message": "Filtered.", "code": "content_filter"} | findings}
    upstream.answer = lambda _: web.json_response(
        refusal, status=400, headers={"x-request-id": "r"}
    )
    with pytest.raises(openai.BadRequestError) as raised:
        server.client.chat.completions.create(**asked)
    assert raised.value.body.items() >= findings.items()
    assert raised.value.request_id == "r"


def test_prompt_cache_marks_go_upstream_and_split_nothing(server, upstream):
    def body(mark):
        def message(role, text):
            parts = [{"type": "text", "text": text} | mark]
            return {"role": role, "content": parts if mark else text}

        turns = [("system", "Be brief."), ("user", "My card broke."), ("assistant", "Call us.")]
        tool = {"type": "function", "function": {"name": "weather"}} | mark
        return {"messages": [*(message(*turn) for turn in turns), USER | mark], "tools": [tool]}

    marked = body({"cache_control": {"type": "ephemeral"}})
    others = [body({}), body({"prompt_cache_breakpoint": {"mode": "explicit"}})]
    replies = [server.call("POST", "/v1/chat/completions", each) for each in (marked, *others)]
    assert [reply["cag"]["cache"] for reply in replies] == ["miss", "exact", "exact"]
    assert upstream.calls[0].items() >= marked.items()


def test_options_for_tools_stay_behind_when_there_are_none(server, upstream):
    options = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    server.client.responses.create(model="cag", input=QUESTION, **options)
    assert not upstream.calls[0].keys() & options.keys()


def test_a_client_with_the_wrong_base_url_is_told_so(server):
    with pytest.raises(openai.NotFoundError, match="The route is /v1/chat/completions"):
        server.client.with_options(base_url=server.url).chat.completions.create(
            model="cag", messages=[USER]
        )
    with anthropic.Anthropic(base_url=server.url, api_key="none") as client:
        assert [model.display_name for model in client.models.list()][1:] == ["cag"]
        with pytest.raises(anthropic.NotFoundError, match="The route is /v1/messages"):
            client.with_options(base_url=f"{server.url}/v1").messages.create(
                model="cag", messages=[USER], max_tokens=9
            )

import json

import anthropic
import pytest
from aiohttp import web

from cag_serve.api.formats.messages import MessagesBody, as_chat
from cag_serve.api.payloads import validate
from cag_serve.core.errors import BadRequest

QUESTION = "How do I reset my password?"
REWORDING = "How can I reset my password?"
USER = {"role": "user", "content": QUESTION}
TOOL = {"name": "weather", "input_schema": {"type": "object"}}
SIGNATURE = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"at": 1}'}}


def client_of(server, key="none"):
    return anthropic.Anthropic(
        base_url=server.url, api_key=key, max_retries=0, _strict_response_validation=True
    )


def ask(client, stream=False, **fields):
    fields = {"model": "cag", "max_tokens": 100, "messages": [USER]} | fields
    if not stream:
        return client.messages.create(**fields)
    with client.messages.stream(**fields) as events:
        return events.get_final_message()


def chat_of(**fields):
    given = {"max_tokens": 9, "messages": [USER]} | fields
    chat = as_chat(validate(MessagesBody, given), given)
    return {name: value for name, value in chat.items() if value}


def test_messages_share_entries_with_chat_whatever_their_max_tokens(server, upstream):
    client = client_of(server)
    system = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    miss = ask(client, stream=True, system=system)
    assert (miss.cag["cache"], miss.stop_reason) == ("miss", "end_turn")
    assert (miss.usage.input_tokens, miss.usage.output_tokens) == (10, 5)
    text = miss.content[0].text
    assert server.ask(QUESTION, before=[{"role": "system", "content": "Be brief."}]).text == text

    reworded = [{"role": "user", "content": [{"type": "text", "text": REWORDING}]}]
    raw = client.messages.with_raw_response.create(
        model="cag", max_tokens=4000, system="Be brief.", messages=reworded
    )
    assert raw.headers["Cache-Status"] == "cag; hit; detail=semantic"
    assert raw.parse().content[0].text == text
    assert ask(client, stream=True, system=system, max_tokens=2).stop_reason == "max_tokens"
    assert len(upstream.calls) == 1
    server.call("POST", "/cag/feedback", {"completion_id": raw.parse().id, "correct": True})


def test_a_tool_loop_gives_the_model_its_reasoning_and_signatures_back(server, upstream):
    calling = {"content": "Wait.", "reasoning_content": "Hm.", "tool_calls": [CALL | SIGNATURE]}
    calling["reasoning_details"] = [{"format": "anthropic-claude-v1", "signature": "c2ln"}]
    upstream.answer = lambda body: "Sun." if body["messages"][-1]["role"] == "tool" else calling
    client = client_of(server)
    for stream in (False, True):
        fields = {"tools": [TOOL], "extra_headers": {"Cache-Control": "no-store"}}
        called = ask(client, stream, **fields)
        assert [block.type for block in called.content] == ["text", "redacted_thinking", "tool_use"]
        assert (called.stop_reason, called.content[-1].input) == ("tool_use", {"at": 1})
        result = {"type": "tool_result", "tool_use_id": "c1", "content": "sun"}
        turns = [
            USER,
            {"role": "assistant", "content": called.content},
            {"role": "user", "content": [result]},
        ]
        assert ask(client, stream, messages=turns, **fields).content[0].text == "Sun."
        assert upstream.calls[-1]["messages"][1:] == [
            {"role": "assistant"} | calling,
            {"role": "tool", "tool_call_id": "c1", "content": "sun"},
        ]
    thought = ask(client, tools=[TOOL], thinking={"type": "adaptive"})
    assert thought.content[0].thinking == "Hm."

    upstream.answer = lambda body: {"tool_calls": [CALL | {"function": {"arguments": "{"}}]}
    with pytest.raises(anthropic.InternalServerError, match="not a JSON object"):
        ask(client)


def test_keys_users_and_errors(serve, upstream):
    server = serve(auth={"keys": [{"key": "ka", "tenant": "a"}, {"key": "root", "admin": True}]})
    client = client_of(server, "ka")
    ann = {"metadata": {"user_id": "ann"}}
    assert [ask(client, **ann).cag["cache"] for _ in range(2)] == ["miss", "exact"]
    assert upstream.calls[0]["user"] == "tenant/a/ann"
    server.call("POST", "/cag/erase", {"tenant": "a", "user": "ann"}, key="root")
    assert ask(client, **ann).cag["cache"] == "miss"

    def error_of(client, **fields):
        with pytest.raises(anthropic.APIStatusError) as raised:
            ask(client, **fields)
        assert raised.value.body["type"] == "error" and raised.value.body["error"]["message"]
        return raised.value.status_code, raised.value.body["error"]["type"]

    assert error_of(client_of(server, "wrong")) == (401, "authentication_error")
    assert error_of(client, model="another") == (404, "not_found_error")
    assert error_of(client, max_tokens=0) == (400, "invalid_request_error")
    upstream.cut = True
    assert error_of(client, stream=True) == (200, "api_error")
    upstream.answer = lambda body: web.json_response({"error": {"message": "No."}}, status=400)
    assert error_of(client) == (400, "invalid_request_error")


def test_options_and_attachments_are_translated():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}}
    failed = {"type": "tool_result", "tool_use_id": "c1", "is_error": True}
    chat = chat_of(
        messages=[{"role": "user", "content": [failed, image]}],
        stop_sequences=["END"],
        top_k=3,
        thinking={"type": "disabled"},
        tools=[TOOL],
        tool_choice={"type": "any", "disable_parallel_tool_use": True},
        output_config={"effort": "low", "format": {"type": "json_schema", "schema": {"a": 1}}},
    )
    result, turn = chat.pop("messages")
    assert "failed" in json.dumps(result["content"])
    assert turn["content"][0]["image_url"] == {"url": "data:image/png;base64,AA"}
    assert chat == {
        "max_tokens": 9,
        "stop": ["END"],
        "top_k": 3,
        "tools": [
            {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}
        ],
        "tool_choice": "required",
        "reasoning_effort": "low",
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": {"a": 1}},
        },
    }


@pytest.mark.parametrize(
    "fields",
    [
        {"max_tokens": None},
        {"system": [{}]},
        {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
        {"tool_choice": {"type": "tool"}},
        {"mcp_servers": [{"url": "x"}]},
        {"system": [{"type": "image", "source": {"type": "file", "file_id": "f"}}]},
        {"system": [{"type": "redacted_thinking", "data": "cag1:!"}]},
    ],
)
def test_what_is_incomplete_or_cannot_be_translated_is_refused(fields):
    with pytest.raises(BadRequest):
        chat_of(**fields)

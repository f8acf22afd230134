"""The requests that Claude Code and Codex usually send, in front of other makers' models."""

import json

import pytest

from tests.api.hosted import Hosted, named_events, server_before
from tests.engines.upstream.replies import error, whole

PATCH = "*** Begin Patch\n*** End Patch"
OBJECT = {"type": "object", "properties": {}}
GRAMMAR = {"type": "grammar", "syntax": "lark", "definition": "start: patch"}
FIND = {"type": "function", "name": "find", "parameters": OBJECT}


def said(role, text):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


CODEX = {
    "model": "cag",
    "instructions": "You edit code.",
    "input": [
        said("user", "Mend the typo."),
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAAA"},
        {"type": "web_search_call", "id": "ws_1", "action": {"type": "search", "query": "typo"}},
        {"type": "custom_tool_call", "call_id": "c1", "name": "apply_patch", "input": PATCH},
        said("developer", "The edit was approved."),
        {"type": "custom_tool_call_output", "call_id": "c1", "output": "Done."},
    ],
    "tools": [
        {"type": "custom", "name": "apply_patch", "description": "Edits.", "format": GRAMMAR},
        {"type": "namespace", "name": "mcp__wiki__", "description": "The wiki.", "tools": [FIND]},
        {"type": "web_search", "external_web_access": False},
    ],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "reasoning": {"effort": "low", "summary": "auto"},
    "include": ["reasoning.encrypted_content"],
    "prompt_cache_key": "session-1",
    "client_metadata": {"x-codex-installation-id": "i1"},
    "stream": True,
}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Hosted() as hosted, server_before(hosted, tmp_path_factory.mktemp("data")) as server:
        yield server, hosted


def events_in(text):
    return [json.loads(line[5:]) for line in text.splitlines() if line.startswith("data:")]


def test_codex_passes_through_to_a_responses_route_and_leaves_nothing_there(running):
    server, hosted = running
    done = {"type": "response.completed", "response": {"id": "resp_1", "output": []}}
    hosted.reset({"responses": lambda _: named_events(done)})
    _, reply, headers = server.http("POST", "/v1/responses", CODEX, "ka")
    [event] = events_in(reply)
    assert (event["response"]["id"], event["response"]["cag"]["cache"]) == ("resp_1", "bypass")
    assert headers["Cache-Status"] == "cag; fwd=bypass"
    items = [{k: v for k, v in item.items() if k != "id"} for item in CODEX["input"]]
    assert hosted.seen[0].body == CODEX | {"model": "m", "store": False, "input": items}


@pytest.mark.parametrize("status", [400, 404])
def test_codex_gets_its_own_kinds_of_call_from_a_model_with_only_functions(running, status):
    server, hosted = running
    called = {"apply_patch": json.dumps({"input": PATCH}), "mcp__wiki__find": "{}"}
    calls = [{"id": name, "function": {"name": name, "arguments": a}} for name, a in called.items()]
    hosted.reset(
        {
            "responses": lambda _: error("Only function tools.", status),
            "chat/completions": lambda _: whole(None, tool_calls=calls),
        }
    )
    reply = server.call("POST", "/v1/responses", CODEX, key="ka", cache_control="no-store")
    patch, find = [e["item"] for e in events_in(reply) if e["type"] == "response.output_item.done"]
    assert (patch["type"], patch["name"], patch["input"]) == (
        "custom_tool_call",
        "apply_patch",
        PATCH,
    )
    assert (find["type"], find["namespace"], find["name"]) == (
        "function_call",
        "mcp__wiki__",
        "find",
    )
    sent = hosted.seen[-1].body
    assert [tool["function"]["name"] for tool in sent["tools"]] == list(called)
    assert [m["role"] for m in sent["messages"]] == "system user assistant tool developer".split()
    assert "client_metadata" not in sent


def test_what_neither_side_takes_is_a_400_that_says_what_to_send(running):
    server, hosted = running
    hosted.reset({})
    body = {"input": [{"type": "item_reference", "id": "msg_1"}]}
    status, reply, _ = server.http("POST", "/v1/responses", body, "root")
    assert status == 400 and "store: false" in reply["error"]["message"]


def strict_chat(seen):
    body = seen.body
    if "thinking" in body:
        return error("Unknown parameter: 'thinking'.", param="thinking")
    if "reasoning_effort" in body:
        return error("Unrecognized request argument supplied: reasoning_effort")
    if len(body["user"]) > 64:
        return error("Invalid 'user': string too long.", code="string_above_max_length")
    if body.get("max_tokens", 0) > 16384:
        return error("max_tokens is too large: 32000.", param="max_tokens")
    return whole("Mended.")


def test_claude_code_gets_through_to_a_strict_chat_route(running):
    server, hosted = running
    hosted.reset({"chat/completions": strict_chat})
    mark = {"cache_control": {"type": "ephemeral"}}
    user = json.dumps({"device_id": "d" * 64, "account_uuid": "", "session_id": "s" * 36})
    prompt = {
        "system": [{"type": "text", "text": "You edit code. " * 100} | mark],
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Mend it."} | mark]}],
        "tools": [{"name": "Read", "input_schema": OBJECT}],
    }
    body = prompt | {
        "max_tokens": 32000,
        "metadata": {"user_id": user},
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "high"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
    }
    for expected_calls in (5, 1):
        hosted.seen.clear()
        reply = server.call("POST", "/v1/messages?beta=true", body, key="ka")
        assert (reply["content"][0]["text"], len(hosted.seen)) == ("Mended.", expected_calls)
        server.call("POST", "/cag/erase", {"tenant": "a", "user": user}, key="root")

    counted = server.call("POST", "/v1/messages/count_tokens?beta=true", prompt, key="ka")
    assert 375 < counted["input_tokens"] < 450  # its 1,500 characters, and a little

    chat = {"messages": [{"role": "user", "content": "Hm?"}], "user": "u", "thinking": {"a": 1}}
    assert server.http("POST", "/v1/chat/completions", chat, "ka")[0] == 400

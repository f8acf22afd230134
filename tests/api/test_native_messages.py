"""Anthropic's clients in front of Anthropic's own route."""

import anthropic
import pytest

from tests.api.hosted import Hosted, message, named_events, server_before
from tests.engines.upstream.replies import whole

MARK = {"cache_control": {"type": "ephemeral"}}
TOOL = {"name": "look", "input_schema": {"type": "object"}, "eager_input_streaming": True}


def text(words):
    return {"type": "text", "text": words}


def turn(role, *blocks):
    return {"role": role, "content": list(blocks)}


def thought(words, signature):
    return {"type": "thinking", "thinking": words, "signature": signature}


def use(id, /, **arguments):
    return {"type": "tool_use", "id": id, "name": "look", "input": arguments}


def replying(*blocks, **ending):
    return {"messages": lambda seen: message(list(blocks), seen.body.get("stream"), **ending)}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, Hosted() as hosted:
        patch.setenv("UPSTREAM_KEY", "shared")
        model = {"name": "claude-test", "api_key_env": "UPSTREAM_KEY", "retries": 0}
        model["fallbacks"] = [{"name": "spare"}]
        with (
            server_before(hosted, tmp_path_factory.mktemp("data"), **model) as server,
            anthropic.Anthropic(base_url=server.url, api_key="ka", max_retries=0) as client,
        ):
            yield client, hosted


def ask(client, stream=False, **fields):
    fields = {"model": "cag", "max_tokens": 2000} | fields
    if not stream:
        return client.beta.messages.create(**fields)
    with client.beta.messages.stream(**fields) as events:
        return events.get_final_message()


def blocks_of(reply):
    fields = {"type", "text", "thinking", "signature", "data", "id", "name", "input"}
    return [block.model_dump(include=fields) for block in reply.content]


def test_a_request_arrives_as_it_was_sent_and_is_then_a_hit(running):
    client, hosted = running
    hosted.reset(replying(text('{"days": 14}'), stop_reason="stop_sequence", stop_sequence="END"))
    pdf = {"type": "base64", "media_type": "application/pdf", "data": "JVBE"}
    notes = {"type": "text", "media_type": "text/plain", "data": "Returns take a fortnight."}
    failed = {
        "type": "tool_result",
        "tool_use_id": "t1",
        "is_error": True,
        "content": [text("No.")],
    }
    fields = {
        "system": [text("Answer for a shop."), text("Be brief.") | MARK],
        "messages": [
            turn(
                "user", {"type": "document", "source": pdf, "title": "Terms"} | MARK, text("Read.")
            ),
            turn("assistant", thought("Hm.", "c2ln"), text("Looking."), use("t1", id=4) | MARK),
            turn("user", failed | MARK, {"type": "document", "source": notes}, text("How long?")),
        ],
        "tools": [TOOL | MARK],
        "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": {}}},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "metadata": {"user_id": "u" * 150},
        "stop_sequences": ["END"],
        "max_tokens": 3000,
    }
    miss, hit = (ask(client, betas=["one-2026", "two-2026"], **fields) for _ in range(2))
    [sent] = hosted.seen
    changed = {"model": "claude-test", "metadata": {"user_id": "tenant/a/" + "u" * 150}}
    assert (sent.path, sent.body) == ("/v1/messages", fields | changed)
    assert sent.headers["anthropic-beta"] == "one-2026,two-2026"
    assert (sent.headers["x-api-key"], sent.headers["x-cag-purpose"]) == ("shared", "answer")
    assert (miss.usage.input_tokens, miss.usage.cache_read_input_tokens) == (5, 900)
    assert (miss.cag["cache"], hit.cag["cache"]) == ("miss", "exact")
    assert (hit.content, hit.stop_reason, hit.stop_sequence) == (
        miss.content,
        "stop_sequence",
        "END",
    )


@pytest.mark.parametrize("stream", [False, True])
def test_thinking_keeps_its_signatures_and_places_on_a_miss_and_a_hit(running, stream):
    client, hosted = running
    written = [
        thought("First the door.", "b25l"),
        {"type": "redacted_thinking", "data": "c2VjcmV0"},
        text("Looking."),
        thought("", "dHdv"),
        use("t1", at="door"),
        thought("Then the roof.", "dGhyZWU="),
        use("t2"),
    ]
    hosted.reset(replying(*written, stop_reason="tool_use"))
    asked = turn("user", text(f"Which colour has house number {int(stream)}?"))
    fields = {"tools": [TOOL], "thinking": {"type": "adaptive"}}
    miss, hit = (ask(client, stream, messages=[asked], **fields) for _ in range(2))
    assert (blocks_of(miss), miss.stop_reason, len(hosted.seen)) == (written, "tool_use", 1)
    assert [b | {"id": 0} for b in blocks_of(hit)] == [b | {"id": 0} for b in written]

    hosted.reset(replying(text("Green.")))
    results = [
        {"type": "tool_result", "tool_use_id": id, "content": [text("green")]}
        for id in ("t1", "t2")
    ]
    turns = [asked, turn("assistant", *written), turn("user", *results)]
    assert blocks_of(ask(client, stream, messages=turns, **fields)) == [text("Green.")]
    assert hosted.seen[0].body["messages"] == turns


@pytest.mark.parametrize("stream", [False, True])
def test_a_server_tool_passes_through_uncached(running, stream):
    client, hosted = running
    found = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []}
    hosted.reset(replying(found, text("It rains.")))
    tools = [{"type": "web_search_20250305", "name": "web_search"}]
    fields = {"messages": [turn("user", text("Weather?"))], "tools": tools}
    for _ in range(2):
        reply = ask(client, stream, extra_body={"cag": {"ttl": 5}}, **fields)
        assert [block.type for block in reply.content] == ["web_search_tool_result", "text"]
    assert stream or reply.cag["cache"] == "bypass"
    sent = {name: value for name, value in hosted.seen[1].body.items() if name != "stream"}
    assert sent == fields | {"model": "claude-test", "max_tokens": 2000}
    with pytest.raises(anthropic.APIStatusError) as raised:
        ask(client, extra_headers={"Cache-Control": "only-if-cached"}, **fields)
    assert (raised.value.status_code, len(hosted.seen)) == (504, 2)


def test_the_upstream_counts_tokens(running):
    client, hosted = running
    hosted.reset({"messages/count_tokens": lambda _: {"input_tokens": 77}})
    counted = client.messages.count_tokens(model="cag", messages=[turn("user", text("Hello."))])
    assert (counted.input_tokens, hosted.seen[0].body["model"]) == (77, "claude-test")


@pytest.mark.parametrize("is_overloaded", [True, False])
def test_a_fallback_or_a_gateway_without_the_route_is_asked_by_chat(running, is_overloaded):
    client, hosted = running
    failure = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}}
    busy = {"messages": lambda _: named_events(failure)} if is_overloaded else {}
    hosted.reset(busy | {"chat/completions": lambda _: whole("By chat.")})
    turns = [
        turn("user", text("Hello there.")),
        turn("assistant", thought("Hm.", "c2ln"), text("Yes?")),
        turn("user", text(f"Is it {is_overloaded}?") | MARK),
    ]
    reply = ask(client, True, messages=turns, betas=["one-2026"])
    assert blocks_of(reply) == [text("By chat.")]
    sent = hosted.seen[-1]
    assert sent.body["model"] == ("spare" if is_overloaded else "claude-test")
    assert not any(word in sent.text for word in ("cache_control", "c2ln", "one-2026"))

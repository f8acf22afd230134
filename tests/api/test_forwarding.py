"""What reaches an upstream that all tenants share."""

import httpx
import pytest
from aiohttp import web

from tests.api.hosted import Hosted, server_before
from tests.engines.upstream.replies import whole
from tests.harness import until

USER = {"role": "user", "content": "What does it say?"}
LIMITS = {
    "small": {"requests_per_minute": 20, "max_request_bytes": 1000},
    "wide": {"requests_per_minute": 20},
}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    model = {"api_key_env": "UPSTREAM_KEY", "others": ["painter"], "tenant_fields": ["route"]}
    with pytest.MonkeyPatch.context() as patch, Hosted() as hosted:
        patch.setenv("UPSTREAM_KEY", "shared")
        with server_before(hosted, tmp_path_factory.mktemp("data"), LIMITS, **model) as server:
            yield server, hosted


@pytest.fixture
def behind(running):
    server, hosted = running

    def echo(_):
        return web.json_response({"echo": True}, status=201, headers={"x-request-id": "r1"})

    hosted.reset(
        {"*": echo, "chat/completions": lambda _: whole(), "completions": lambda _: whole()}
    )
    return server, hosted.seen


def test_other_routes_and_embedding_models_go_upstream_under_our_key_and_limits(behind):
    server, seen = behind
    body = {"model": "painter", "input": [[1, 2]]}
    status, reply, headers = server.http(
        "POST", "/v1/embeddings?model=dear", body, x_api_key="small", idempotency_key="1"
    )
    assert (status, reply, headers["x-request-id"]) == (201, {"echo": True}, "r1")
    sent = seen.pop()
    assert (sent.method, sent.path, sent.body) == ("POST", "/v1/embeddings", body)
    assert sent.headers["authorization"] == "Bearer shared"
    assert not sent.headers.keys() & {"x-api-key", "idempotency-key"}

    assert server.http("POST", "/v1/embeddings", {"input": "ours"}, "small")[0] == 200
    assert server.http("POST", "/v1/moderations", {"input": "x"})[0] == 401
    assert server.http("POST", "/v1/moderations", {"input": "x" * 1000}, "small")[0] == 413
    assert not seen
    statuses = [server.http("POST", "/v1/moderations", {}, "small")[0] for _ in range(40)]
    assert (statuses[0], set(statuses)) == (201, {201, 429})


def test_only_an_admin_reaches_the_routes_that_keep_things(behind):
    server, seen = behind
    kept = [
        ("GET", "/v1/files?limit=2"),
        ("POST", "/v1/files"),
        ("DELETE", "/v1/files/f1"),
        ("POST", "/v1/batches"),
        ("GET", "/v1/chat/completions/c1"),
        ("GET", "/v1/responses/r1"),
        ("POST", "/v1/images/edits"),
        ("GET", "/v1/moderations"),
    ]
    for method, path in [*kept, ("POST", "/v1/moderations/../files")]:
        assert server.http(method, path, key="ka")[0] == 403, path
    assert not seen
    for method, path in kept:
        assert server.http(method, path, key="root")[0] == 201
    assert [(each.method, each.path) for each in seen] == kept


def saying(*parts):
    return {"messages": [{"role": "user", "content": list(parts)}]}


def picture(url):
    return {"type": "image_url", "image_url": {"url": url}}


REFERENCES = {
    "chat/completions": [
        saying({"type": "file", "file": {"file_id": "file-1"}}),
        saying({"type": "file", "fileId": "file-1"}),
        saying(picture("gs://payroll/slip.png")),
        saying(picture("/srv/uploads/slip.png")),
        saying(picture("http://127.0.0.1/v1/files/f1")),
        saying(picture("https://example.com/a.png") | {"uuid": "seen-before"}),
        {"messages": [{"role": "assistant", "audio": {"id": "audio_1"}}, USER]},
        {"messages": [{"role": "system", "content": "fileid://file-1"}, USER]},
        {"previous_response_id": "resp_1"},
        {"conversation": "conv_1"},
        {"models": ["dear"]},
        {"prompt": {"id": "pmpt_1", "type": "tool_use"}},
        {"id_slot": 2},
        {"extra_body": {"google": {"cached_content": "cachedContents/1"}}},
        {"a_field_of_next_year": "theirs"},
        {"prompt_cache_options": {"comparison_response_id": "resp_1"}},
        {"tools": [{"type": "retrieval", "retrieval": {"knowledge": "k"}}]},
    ],
    "completions": [{"session_id": "s1"}],
    "responses": [
        {"previous_response_id": "resp_1"},
        {"conversation": {"id": "conv_1"}},
        {"background": True},
        {"input": [{"type": "item_reference", "id": "msg_1"}]},
        {"input": [{"id": "msg_1"}]},
        {"input": [USER | {"content": [{"type": "input_file", "file_id": "file-1"}]}]},
        {"input": [USER | {"content": [{"type": "input_image", "file_id": "file-1"}]}]},
        {"tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]},
        {"tools": [{"type": "code_interpreter", "container": "cntr_1"}]},
        {"input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}]},
    ],
    "messages": [
        saying({"type": "document", "source": {"type": "file", "file_id": "file_1"}}),
        {"container": "container_1"},
        {"fallbacks": [{"model": "dear"}]},
        {"tools": [{"type": "advisor_20260301", "name": "advisor", "model": "dear"}]},
    ],
    "audio/speech": [{"model": "painter", "voice": {"id": "voice_1"}}],
}
USUAL = {
    "chat/completions": {"messages": [USER]},
    "completions": {"prompt": "Once"},
    "responses": {"input": "Hello"},
    "messages": {"messages": [USER], "max_tokens": 9},
    "audio/speech": {"input": "Hello"},
}


@pytest.mark.parametrize("route", REFERENCES)
def test_only_an_admin_names_what_the_upstream_keeps(behind, route):
    server, seen = behind
    for fields in REFERENCES[route]:
        body = USUAL[route] | fields
        assert (server.http("POST", f"/v1/{route}", body, "ka")[0], seen) == (403, []), fields
        status, _, _ = server.http("POST", f"/v1/{route}", body, "root", cache_control="no-cache")
        assert status < 300, fields
        assert seen.pop().method == "POST"


def test_a_tenant_sends_its_own_content_whatever_its_names(behind):
    server, seen = behind
    schema = {"type": "object", "properties": {"file_id": {"type": "string"}, "model": {}}}
    call = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": '{"id": 1}'}}
    body = saying(picture("data:image/png;base64,AAAA"), picture("https://example.com/a.png"))
    body["messages"] += [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "file_id: 7"},
    ]
    body |= {
        "tools": [{"type": "function", "function": {"name": "f", "parameters": schema}}],
        "metadata": {"order_id": "7"},
        "min_p": 0.1,
        "route": "fallback",
    }
    server.call("POST", "/v1/chat/completions", body, key="ka")
    assert seen[0].body.items() >= body.items()


def test_a_tenant_asks_only_for_listed_models_in_json_or_a_form(behind):
    server, seen = behind

    def transcribe(*fields):
        parts = [*((name, (None, value)) for name, value in fields), ("file", ("a.wav", b"RIFF"))]
        url = f"{server.url}/v1/audio/transcriptions"
        return httpx.post(url, files=parts, headers={"x-api-key": "ka"}).status_code

    for named in ({"model": "dear"}, {}):
        assert server.http("POST", "/v1/images/generations", named, "ka")[0] == 404
    assert server.http("POST", "/v1/embeddings", {"model": "dear", "input": "x"}, "ka")[0] == 404
    assert transcribe(("model", "dear")) == 404
    assert transcribe(("model", "dear"), ("model", "painter")) == 400
    assert transcribe(("model", "painter"), ("file_id", "f1")) == 403
    assert not seen
    granularities = [("timestamp_granularities[]", each) for each in ("word", "segment")]
    assert transcribe(("model", "painter"), ("temperature", "0.2"), *granularities) == 201
    assert "RIFF" in seen[0].text
    assert server.http("POST", "/v1/images/generations", {"model": "dear"}, "root")[0] == 201


def test_a_request_is_bounded_and_counted_by_its_generations(behind):
    server, seen = behind

    def complete(key, prompts, **fields):
        body = {"prompt": [f"Story {key} {number}" for number in range(prompts)]} | fields
        return server.http("POST", "/v1/completions", body, key)[0]

    assert complete("root", 128, n=128) == complete("root", 2, best_of=65) == 400
    assert complete("wide", 5, n=5) == 429
    pictures = {"model": "painter", "n": 30}
    assert server.http("POST", "/v1/images/generations", pictures, "wide")[0] == 429
    assert not seen
    assert [complete("wide", 4, n=3), complete("wide", 4, n=3)] == [200, 429]
    assert len(seen) == 12


def test_two_tenants_end_users_of_one_name_are_two_to_the_upstream(behind):
    server, seen = behind

    def ids_sent(key, user, route="chat/completions", **body):
        named = {"user": user, "metadata": {"user_id": user, "topic": "tax"}, "model": "cag"}
        body = named | (body or {"messages": [USER]})
        server.http("POST", f"/v1/{route}", body, key, Cache_Control="no-store")
        sent = seen.pop().body
        assert sent["metadata"] == {"user_id": sent["user"], "topic": "tax"}
        return sent["user"]

    of_a = ids_sent("ka", "ann")
    assert ids_sent("root", "ann") == "ann" != of_a
    assert ids_sent("root", of_a) != of_a
    assert ids_sent("ka", "ann", "responses", input="Hi", tools=[{"type": "web_search"}]) == of_a


def test_what_passes_through_is_counted(running, behind):
    server, hosted = running
    hosted.reset({"*": lambda _: {"usage": {"input_tokens": 1_000_000, "output_tokens": 0}}})

    def counted():
        stats = server.call("GET", "/cag/stats", key="root")
        return stats["cache"]["bypass"], *stats["forwarded"].values()

    bypasses, tokens, money = counted()
    server.call(
        "POST", "/v1/responses", {"input": "Hi", "tools": [{"type": "web_search"}]}, key="ka"
    )
    server.call("POST", "/v1/rerank", {"model": "painter", "query": "Hi"}, key="ka")
    until(lambda: counted() == pytest.approx((bypasses + 1, tokens + 2_000_000, money + 0.3)))

"""Each model here refuses in the words that its users have reported."""

import json
from dataclasses import replace

import pytest
from aiohttp import web

from cag_serve.agent.planner import Planner
from cag_serve.agent.tools import BUILT_IN
from cag_serve.core.errors import UpstreamDenied, UpstreamRefused
from cag_serve.core.request import Request
from cag_serve.engines.base import OwnCall, complete
from cag_serve.fidelity import upstream as fidelity
from cag_serve.settings.agent import AgentSettings
from tests.engines.upstream.replies import USAGE, error, events, piece, whole

PLAN = json.dumps({"steps": [{"id": "s1", "tool": "search", "arguments": {"query": "tea"}}]})
THINKING = 600  # tokens


def format_of(body):
    given = body.get("response_format", {})
    return "strict" if given.get("json_schema", {}).get("strict") else given.get("type")


def reasoning_model(body, text):
    if "max_tokens" in body:
        message = "Unsupported parameter: 'max_tokens' is not supported with this model."
        return error(f"{message} Use 'max_completion_tokens' instead.", param="max_tokens")
    for name in body.keys() & {"stop", "temperature", "logit_bias"}:
        return error(f"Unsupported parameter: '{name}' is not supported with this model.")
    if "logprobs" in body:
        return error("You are not allowed to request logprobs from this model", 403)
    if body.get("max_completion_tokens", THINKING) < THINKING:
        return whole("", "length")
    return whole("Sure!" if format_of(body) == "json_schema" else text)


def refusing_small_caps(body, text):
    if body["max_tokens"] < THINKING:
        return error(
            "Could not finish the message because max_tokens or model output limit was reached."
        )
    return whole(text)


def gemini(body, text):
    for name in body.keys() & {"store", "logprobs", "top_logprobs", "logit_bias"}:
        message = f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.'
        return web.json_response([{"error": {"code": 400, "message": message}}], status=400)
    if body["max_tokens"] < THINKING:
        return whole(text[:1], "length", USAGE | {"total_tokens": 99})
    return whole(text)


def deepseek(body, text):
    if format_of(body) in ("strict", "json_schema"):
        return error("This response_format type is unavailable now")
    if format_of(body) and "additionalProperties" not in body["messages"][0]["content"]:
        return whole("{}")
    return whole(text)


def anthropic(body, text):
    if any(stop.isspace() for stop in body.get("stop", ())):
        return error("stop_sequences: each stop sequence must contain non-whitespace")
    if "maxItems" in str(body.get("response_format")) or format_of(body) == "json_object":
        return error("response_format.json_schema.strict: Field required")
    return whole(f"Here it is:\n```json\n{text}\n```" if text == PLAN else text)


def qwen(body, text):
    if not body.get("stream"):
        return error("This model only support stream mode, please enable the stream parameter")
    return events(piece("stop", content=text))


def thinking_aloud(body, text):
    if body["max_tokens"] < THINKING:
        return whole("<think>Well", "length")
    return whole(f"<think>Well.</think>\n\n{text}")


def wordless(body, text):
    return web.Response(status=400) if body.keys() & {"stop", "logprobs"} else whole(text)


MODELS = [
    reasoning_model,
    refusing_small_caps,
    gemini,
    deepseek,
    anthropic,
    qwen,
    thinking_aloud,
    wordless,
]


async def plan(engine):
    steps, _ = await Planner(engine, AgentSettings()).plan("Tea?", "default", BUILT_IN, [])
    return [step.call for step in steps]


async def check(engine):
    asking = engine.asking_for_letters(Request.asking("Same?", purpose="check"), "YN", 2)
    return (await complete(engine, asking))[0].text


async def one_line(engine):
    asking = Request.asking("Ask.", options={"stop": ["\n"]}, max_tokens=48, purpose="warm")
    return (await complete(engine, asking))[0].text


async def repeat(engine):
    deltas = fidelity.biased(engine, "Tea.", Request.asking("Tea?"), 5, None)
    return "".join([delta.text async for delta in deltas])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("own_call", "written", "expected"),
    [
        (plan, PLAN, ["search({'query': 'tea'})"]),
        (check, "YN", "YN"),
        (one_line, "Why?\nBecause.", "Why?"),
        (repeat, "Tea.<CACHE_END>", "Tea."),
    ],
    ids=["plan", "check", "one line", "repeat"],
)
async def test_own_calls_work_and_the_second_is_not_refused(
    fake, engine_at, failures, model, own_call, written, expected
):
    server = await fake(lambda body: model(body, written))
    engine = engine_at(server.url)
    assert await own_call(engine) == expected
    server.bodies.clear()
    assert await own_call(engine) == expected
    assert len(server.bodies) == 1
    assert failures == []


async def test_only_what_was_refused_is_given_up(fake, engine_at):
    server = await fake(lambda body: gemini(body, "YN"))
    await check(engine_at(server.url))
    assert server.bodies[0]["store"] is False
    kept = server.bodies[-1].keys() - {"reasoning_effort", "chat_template_kwargs"}
    assert kept == {"model", "messages", "temperature", "max_tokens"}


async def test_a_refusal_that_nothing_mends_teaches_nothing(fake, engine_at):
    server = await fake(lambda body: error("The prompt speaks of logprobs."))
    engine = engine_at(server.url)
    with pytest.raises(UpstreamRefused):
        await check(engine)
    server.reply = lambda body: whole("YN")
    await check(engine)
    assert server.bodies[-1] == server.bodies[0]


async def test_tokens_spent_on_a_cap_too_small_are_counted(fake, engine_at):
    server = await fake(lambda body: thinking_aloud(body, "Y"))
    _, usage = await complete(engine_at(server.url), OwnCall.asking("Same?", max_tokens=5))
    assert usage.total == 2 * USAGE["total_tokens"]


@pytest.mark.parametrize(
    ("model", "fields", "failure"),
    [
        (reasoning_model, {"options": {"temperature": 0}}, UpstreamRefused),
        (reasoning_model, {"options": {"stop": ["."]}, "max_tokens": 900}, UpstreamRefused),
        (reasoning_model, {"logprobs": 5}, UpstreamDenied),
        (deepseek, {"options": {"response_format": {"type": "json_schema"}}}, UpstreamRefused),
        (refusing_small_caps, {"max_tokens": 5}, UpstreamRefused),
        (wordless, {"logprobs": 5}, UpstreamRefused),
    ],
)
@pytest.mark.parametrize("purpose", ["answer", "audit"])
async def test_what_shapes_a_clients_answer_is_never_given_up(
    fake, engine_at, model, fields, failure, purpose
):
    server = await fake(lambda body: model(body, "YN"))
    engine = engine_at(server.url)
    await check(engine)
    with pytest.raises(failure):
        await complete(engine, Request.asking("Hello?", purpose=purpose, **fields))


async def test_a_clients_cap_is_renamed_and_kept(fake, engine_at):
    server = await fake(lambda body: reasoning_model(body, "Hello."))
    asking = Request.asking("Hello?", max_tokens=5, options={"unheard_of": [1]})
    choice, _ = await complete(engine_at(server.url), asking)
    assert choice.finish == "length"
    sent = {"model": "m", "messages": asking.messages, "unheard_of": [1]}
    assert server.bodies[-1] == sent | {"max_completion_tokens": 5}


async def test_a_cap_that_is_too_large_is_not_renamed(fake, engine_at):
    server = await fake(lambda body: error("'max_tokens' or 'max_completion_tokens' is too large"))
    with pytest.raises(UpstreamRefused):
        await complete(engine_at(server.url), Request.asking("Hello?", max_tokens=10**9))
    assert len(server.bodies) == 1


async def test_a_stream_works_without_stream_options(fake, engine_at):
    def reply(body):
        if "stream_options" in body:
            return error("Unrecognized request argument supplied: stream_options")
        return events(piece("stop", content="Hello."))

    server = await fake(reply)
    choice, usage = await complete(engine_at(server.url), Request.asking("Hello?", stream=True))
    assert (choice.text, usage.completion_tokens) == ("Hello.", 2)


WEATHER = {"name": "weather", "parameters": {"type": "object"}}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAA"}
CALL = {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": "{}"}
SUNNY = {"type": "message", "content": [{"type": "output_text", "text": "Sunny."}]}


def tools_by_responses_only(body):
    if "messages" in body and "tools" in body:
        message = "Function tools with reasoning_effort are not supported in /v1/chat/completions."
        return error(f"{message} Please use /v1/responses instead.", param="reasoning_effort")
    if "messages" in body:
        return whole()
    output = [SUNNY] if REASONING in body["input"] else [REASONING, CALL]
    usage = {
        "input_tokens": 9,
        "output_tokens": 7,
        "output_tokens_details": {"reasoning_tokens": 5},
    }
    response = {"status": "completed", "output": output, "usage": usage, "error": None}
    if not body.get("stream"):
        return response
    text = [{"type": "response.output_text.delta", "delta": "Sunny."}] if SUNNY in output else []
    items = [{"type": "response.output_item.done", "item": item} for item in output]
    return events(*text, *items, {"type": "response.completed", "response": response})


@pytest.mark.parametrize("stream", [False, True])
async def test_a_tool_loop_goes_by_responses_with_its_reasoning(fake, engine_at, stream):
    server = await fake(tools_by_responses_only)
    engine = engine_at(server.url)
    options = {"tools": [{"type": "function", "function": WEATHER}], "reasoning_effort": "low"}
    asking = Request.asking("Weather?", options=options, max_tokens=99, stream=stream)
    first, usage = await complete(engine, asking)
    assert (first.finish, usage.total, usage.reasoning_tokens) == ("tool_calls", 16, 5)
    turns = [
        {"role": "assistant", "tool_calls": list(first.tool_calls.values()), **first.extra},
        {"role": "tool", "tool_call_id": "c1", "content": "sunny"},
    ]
    second, _ = await complete(engine, replace(asking, messages=asking.messages + turns))
    assert (second.text, second.finish) == ("Sunny.", "stop")
    result = {"type": "function_call_output", "call_id": "c1", "output": "sunny"}
    assert server.bodies[-1] == ({"stream": True} if stream else {}) | {
        "model": "m",
        "input": [*asking.messages, REASONING, CALL, result],
        "tools": [{"type": "function", "strict": False, **WEATHER}],
        "reasoning": {"effort": "low"},
        "max_output_tokens": 99,
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    await complete(engine, Request.asking("Hello?"))
    routes = [request.path.removeprefix("/v1/") for request in server.requests]
    assert routes == ["chat/completions", "responses", "responses", "chat/completions"]

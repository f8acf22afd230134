import pytest

from cag_serve.core.errors import StartError
from cag_serve.core.request import Request
from cag_serve.engines.base import complete
from cag_serve.engines.upstream.own_calls import SWITCHES, switched_off
from cag_serve.settings import Settings
from cag_serve.settings.model import ModelSettings
from tests.api.hosted import message
from tests.engines.upstream.replies import error, whole


def check_for(engine):
    return engine.asking_for_letters(Request.asking("{}", purpose="check"), "YN", 1)


def switches_in(body):
    return {name: body[name] for name in SWITCHES if name in body}


async def test_each_model_adds_its_own_options_below_the_clients(fake, engine_at):
    server = await fake(lambda body: whole() if body["model"] == "spare" else error("Down.", 503))
    spare = {"name": "spare", "options": {"top_k": 5}}
    engine = engine_at(server.url, options={"seed": 1, "top_p": 0.5}, fallbacks=[spare])
    await complete(engine, Request.asking("Hello?", options={"top_p": 1}))
    options = [{k: v for k, v in body.items() if k != "messages"} for body in server.bodies]
    assert options == [
        {"model": "m", "seed": 1, "top_p": 1},
        {"model": "spare", "top_k": 5, "top_p": 1},
    ]


async def test_a_refresh_that_thinks_goes_by_anthropics_own_route(fake, engine_at):
    server = await fake(lambda _: message([{"type": "text", "text": "Hello."}], stream=False))
    options = {"thinking": {"type": "enabled", "budget_tokens": 20_000}}
    refresh = Request.asking("Hello?", purpose="refresh", options=options)
    choice, _ = await complete(engine_at(server.url, messages_route=True), refresh)
    assert (choice.text, server.requests[0].path) == ("Hello.", "/v1/messages")
    assert server.bodies[0]["max_tokens"] > 20_000


def test_options_belong_to_one_model_and_to_its_answers():
    model = {"base_url": "http://127.0.0.1/v1", "name": "m"}
    thinking = model | {"options": {"reasoning_effort": "high"}}
    settings = Settings.from_args({"model": thinking, "checker": {"name": "small"}})
    assert settings.checker_model().options == {}
    assert settings.model.addresses != ModelSettings(**model).addresses
    with pytest.raises(StartError, match=r"model\.options"):
        Settings.from_args({"model": model | {"options": {"stream": True}}})


@pytest.mark.parametrize(
    ("host", "switch"),
    [
        ("api.openai.com", {"reasoning_effort": "none"}),
        ("generativelanguage.googleapis.com", {"reasoning_effort": "none"}),
        ("api.deepseek.com", {"thinking": {"type": "disabled"}}),
        ("dashscope-intl.aliyuncs.com", {"enable_thinking": False}),
    ],
)
def test_a_provider_is_told_not_to_think_in_its_own_words(host, switch):
    assert switched_off(ModelSettings(base_url=f"https://{host}/v1", name="m")) == switch


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": False}}),
        ({"reasoning_effort": "low"}, {"reasoning_effort": "low"}),
        ({"reasoning_effort": None}, {}),
    ],
)
async def test_a_check_does_not_think_unless_the_options_say(fake, engine_at, options, expected):
    server = await fake(lambda _: whole("Y"))
    engine = engine_at(server.url, options=options)
    await complete(engine, check_for(engine))
    assert switches_in(server.bodies[0]) == expected


def always_thinks(body):
    if "chat_template_kwargs" in body:
        return error("Unknown parameter: 'chat_template_kwargs'.")
    if body["reasoning_effort"] != "low":
        return error("Unsupported value: 'reasoning_effort' must be low, medium or high.")
    return whole("Y")


def says_only_no(body):
    return error("Bad request.") if switches_in(body) else whole("Y")


@pytest.mark.parametrize(
    ("model", "expected"), [(always_thinks, {"reasoning_effort": "low"}), (says_only_no, {})]
)
async def test_a_refused_switch_becomes_the_least_that_works(fake, engine_at, model, expected):
    server = await fake(model)
    engine = engine_at(server.url)
    await complete(engine, check_for(engine))
    server.bodies.clear()
    await complete(engine, check_for(engine))
    [body] = server.bodies
    assert (switches_in(body), body["logprobs"]) == (expected, True)

import pytest

from cag_serve.cache.scope import Scopes
from cag_serve.core.ids import digest_of
from cag_serve.core.request import Request
from cag_serve.settings.model import ModelSettings
from tests.harness import Upstream
from tests.steps import (
    QUESTION,
    REWORDED,
    TRUSTED,
    agreeable,
    at_once,
    personalising,
    pin,
    put,
)

BALANCE = "What's my balance?"
WAYS_TO_NAME_A_USER = [
    lambda user: {"user": user},
    lambda user: {"safety_identifier": user},
    lambda user: {"metadata": {"user_id": user}},
]


def test_an_end_users_answer_is_served_to_nobody_else(server, upstream):
    upstream.answer = personalising
    for named in WAYS_TO_NAME_A_USER:
        asked = [server.ask(BALANCE, **named(user)) for user in ("ana", "bo", "ana")]
        assert [each.cache for each in asked] == ["miss", "miss", "exact"]
        assert [each.text.split(":")[0] for each in asked] == ["For ana", "For bo", "For ana"]
    assert server.ask(BALANCE).text.startswith("For None")


def test_end_users_are_kept_apart_on_every_route(server):
    routes = {"/v1/responses": {"input": BALANCE}, "/v1/completions": {"prompt": BALANCE}}
    for path, body in routes.items():
        replies = [server.call("POST", path, body | {"model": "cag", "user": u}) for u in "aba"]
        assert [reply["cag"]["cache"] for reply in replies] == ["miss", "miss", "exact"]


def test_a_rewording_hits_only_for_the_same_end_user(serve, upstream):
    agreeable(upstream)
    server = serve(checker=TRUSTED)
    server.ask(QUESTION, user="ana")
    assert server.ask(REWORDED, user="bo").cache == "miss"
    assert server.ask(REWORDED, user="ana").cache == "semantic"


def test_two_end_users_who_ask_at_once_share_no_generation(server, upstream):
    upstream.answer = personalising
    ana, bo = at_once(
        server,
        upstream,
        lambda: server.ask(BALANCE, user="ana"),
        lambda: server.ask(BALANCE, user="bo"),
    )
    assert (ana.text, bo.text) == (f"For ana: {BALANCE}", f"For bo: {BALANCE}")


def test_an_upstream_that_is_declared_impersonal_is_shared(serve):
    server = serve(model={"personal": False})
    server.ask(QUESTION, user="ana")
    assert server.ask(QUESTION, user="bo").cache == "exact"


def test_shared_answers_retire_when_the_upstream_is_declared_personal(serve, upstream):
    upstream.answer = personalising
    server = serve(model={"personal": False})
    server.ask(BALANCE, user="ana")
    server.stop()
    assert serve(model={"personal": True}).ask(BALANCE).text.startswith("For None")


@pytest.mark.parametrize(
    ("base_url", "is_personal"),
    [
        (None, False),
        ("https://api.openai.com/v1", False),
        ("https://shop.openai.azure.com/openai/v1", False),
        ("https://api.openai.com.example.org/v1", True),
        ("https://example.org/api.openai.com/v1", True),
        ("https://api.openai.com@example.org/v1", True),
        ("http://localhost:4000/v1", True),
    ],
)
def test_auto_shares_only_where_the_id_is_known_to_have_no_effect(base_url, is_personal):
    assert ModelSettings(name="m", base_url=base_url).is_personal is is_personal


def test_a_namespace_shares_with_itself_alone_and_stays_here(serve, upstream):
    agreeable(upstream)
    server = serve(checker=TRUSTED)
    first = server.ask(QUESTION, cag={"namespace": "shop"})
    assert server.ask(QUESTION, cag={"namespace": "shop"}).text == first.text
    assert server.ask(REWORDED, cag={"namespace": "bank"}).cache == "miss"
    assert server.ask(QUESTION).cache == "miss"
    assert "shop" not in str(upstream.calls)


def test_a_refreshed_answer_stays_in_its_namespace(serve, upstream):
    upstream.answer = upstream.quote
    server = serve()
    put(server, "fees", "A transfer costs 2 euros.")
    server.ask("What does a transfer cost?", cag={"namespace": "shop"})
    put(server, "fees", "A transfer costs 3 euros.")
    server.run(server.service.refresher.run())
    assert server.ask("What does a transfer cost?").cache == "miss"
    assert "3 euros" in server.ask("What does a transfer cost?", cag={"namespace": "shop"}).text


def test_another_upstream_retires_answers_and_keeps_pins(serve, upstream):
    server = serve()
    server.ask(QUESTION)
    pin(server, "When do you close?", "At six.")
    server.stop()
    server = serve(model={"base_url": upstream.url + "/"})
    assert server.ask(QUESTION).cache == "exact"
    server.stop()
    with Upstream() as other:
        other.answer = lambda body: "Ask the front desk."
        server = serve(model={"base_url": other.url})
        assert server.ask(QUESTION).text == "Ask the front desk."
        assert server.ask("When do you close?").text == "At six."


def test_a_turn_that_only_looks_like_a_greeting_stays_in_the_scope(server):
    def after(turn):
        before = [{"role": "user", "content": turn}, {"role": "assistant", "content": "Hello!"}]
        return server.ask("And on Sundays?", before=before).cache

    server.ask("And on Sundays?")
    assert after("Hi") == "exact"
    for turn in ("Is there evening support?", "How much is a day?", "Is it good there?"):
        assert after(turn) == "miss"


def test_a_pin_does_not_cross_into_an_end_users_scope(server):
    pin(server, "When do you close?", "At six.")
    assert server.ask("When do you close?", user="ana").text != "At six."


def test_a_prompt_in_parts_keeps_the_scope_under_which_its_pins_are_stored():
    prompt = {"role": "system", "content": [{"type": "text", "text": "Be brief."}]}
    request = Request([prompt, {"role": "user", "content": QUESTION}])
    released = digest_of(["default", {"system prompt": [prompt]}])
    assert Scopes(personal=False, variables={}).place_of(request).scope == released

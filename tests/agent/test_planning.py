"""The agent with a real store and real documents, a scripted model and tools that count calls."""

import asyncio
import json
import threading

import orjson
import pytest
from aiohttp import web
from sqlalchemy import select

from cag_serve.agent import unstorable
from cag_serve.agent.tools import Tool, one_text
from cag_serve.core.deltas import assemble
from cag_serve.core.ids import pseudonym
from cag_serve.core.reply import Grounding
from cag_serve.core.request import Controls, Request
from cag_serve.knowledge.invalidation import Invalidation
from cag_serve.store.schema import plans
from tests.agent.test_plans import step
from tests.harness import last_message, until

ORDER = [step("s1", "order", item="tea")]
COUNT = [step("s1", "stock", item="tea")]
SEARCH = [step("s1", "search", query="refund days")]
PRODUCT = [step("s1", "calculator", expression="17 * 23")]
CACHEABLE = {"read_only": True, "caller_independent": True}


class Shop:
    """`plans` are the planner's next replies."""

    def __init__(self, server, upstream):
        self.server = server
        self.service = server.service
        self.plans = []
        self.orders = []
        upstream.answer = self._answer

    def _answer(self, body):
        if "response_format" not in body:
            return last_message(body)
        reply = self.plans.pop(0)
        return json.dumps({"steps": reply}) if isinstance(reply, list) else reply

    def add(self, name, run, parameters=None, **declared):
        tool = Tool(name, f"For {name}.", parameters or one_text("item"), run, **declared)
        self.service.planning.tools[name] = tool

    def order(self, arguments, caller):
        self.orders.append(arguments["item"])
        return f"order {len(self.orders)} placed"

    async def answer(self, request):
        grounding = Grounding(self.service.knowledge.version)
        choices, _ = assemble([delta async for delta in self.service.agent.run(request, grounding)])
        return choices[0].text, grounding

    def ask(self, request, *plans):
        self.plans += plans
        request = Request.asking(request) if isinstance(request, str) else request
        return self.server.run(self.answer(request))

    def stored_plans(self):
        return self.server.run(self.service.store.rows(select(plans)))


@pytest.fixture
def shop(rag, upstream):
    return Shop(rag(), upstream)


def test_a_calculation_is_not_reused_for_another(shop):
    shop.ask("What is 17 * 23?", PRODUCT)
    text, grounding = shop.ask("What is 10 + 2?", [step("s1", "calculator", expression="10 + 2")])
    assert "gave: 12" in text and grounding.plan == "generated" and not grounding.unstorable
    assert shop.ask("What is 17 * 23?")[1].plan == "cached"
    half = [step("s1", "calculator", expression="17 * 23 / 2")]
    assert "gave: 195.5" in shop.ask("What is 17 * 23 halved?", half)[0]


def test_a_repair_is_not_reused_for_another_question(shop):
    nothing = [step("s1", "calculator", expression="17 x 23")]
    shop.ask("What is 17 * 23?", nothing, PRODUCT)
    total = [step("s1", "calculator", expression="17 + 23")]
    assert "gave: 40" in shop.ask("What is 17 + 23?", nothing, total)[0]


def test_searches_do_not_displace_a_tool(shop):
    shop.add("order", shop.order)
    shop.ask("When is an order refunded?", SEARCH)
    shop.ask("Order a refund", ORDER)  # fits the learned template
    shop.ask("How do I order a refund?", ORDER)  # fits the library's
    assert shop.orders == ["tea", "tea"]


def test_a_way_round_a_tool_is_not_kept(shop):
    shop.add("stock", lambda *_: "", **CACHEABLE)
    shop.ask("Any tea in stock?", COUNT, SEARCH)
    assert not shop.stored_plans()


def test_a_later_try_acts_no_more_and_searches_anew(shop):
    shop.add("order", shop.order)
    request = Request.asking("Order more tea")
    twice = [*ORDER, step("s2", "order", item="tea"), step("s3", "search", query="refund days")]
    text, grounding = shop.ask(request, twice)
    assert "14 days" in text and grounding.unstorable == unstorable.TOOL_NOT_CACHEABLE
    shop.server.call("PUT", "/cag/documents/billing/refunds.md", {"text": "A refund takes 9 days."})
    text, _ = shop.ask(request)
    assert "order 1 placed" in text and "9 days" in text and "14 days" not in text
    assert shop.orders == ["tea"] and len(request.actions) == 1


def test_a_document_that_changes_during_the_answer_places_no_second_order(shop, upstream):
    shop.add("order", shop.order)
    shop.plans += [ORDER, ORDER]
    scripted = upstream.answer
    edits = [{"text": "A refund takes 9 days."}]

    def edit_then_answer(body):
        if edits and "response_format" not in body:
            shop.server.call("PUT", "/cag/documents/billing/refunds.md", edits.pop())
        return scripted(body)

    upstream.answer = edit_then_answer
    text = shop.server.ask("Order a refund of my return").text
    assert "9 days" in text and "order 1 placed" in text and shop.orders == ["tea"]


def test_an_action_outlives_a_try_that_is_given_up(shop):
    release = threading.Event()
    shop.add("order", lambda *given: release.wait() and shop.order(*given))
    request = Request.asking("Order more tea")
    shop.plans.append(ORDER)
    first = asyncio.run_coroutine_threadsafe(shop.answer(request), shop.server.loop)
    until(lambda: request.actions)
    first.cancel()
    shop.server.run(asyncio.sleep(0.1))  # for the cancellation to reach every step
    release.set()
    assert "order 1 placed" in shop.ask(request)[0] and shop.orders == ["tea"]


def test_a_timeout_keeps_what_was_done_and_is_not_stored(rag, upstream):
    async def hang(arguments, caller):
        await asyncio.Event().wait()

    shop = Shop(rag(agent={"timeout": 2}), upstream)
    shop.add("order", shop.order)
    shop.add("pay", hang)
    text, grounding = shop.ask("Order more tea", [*ORDER, step("s2", "pay", item="tea")])
    assert "order 1 placed" in text and "pay({'item': 'tea'}) was started" in text
    assert grounding.unstorable == unstorable.OUT_OF_TIME


def test_answers_made_under_a_failure_are_unstorable(shop):
    def why(question, *plans):
        return shop.ask(question, *plans)[1].unstorable

    busy = web.json_response({"error": {"message": "Slow down."}}, status=429)
    assert why("What is 17 * 23?", busy) == unstorable.PLANNER_FAILED
    assert why("What is 17 * 23?", "Internal server error.") == unstorable.PLANNER_FAILED
    assert why("What is 17 * 23?", "Not a plan") is None
    assert why("What is 17 * 23?", [step("s1", "calculator", expression="a")], PRODUCT) is None
    shop.add("stock", lambda *_: 1 / 0, **CACHEABLE)
    assert why("Any tea in stock?", "Not a plan") == unstorable.PLANNER_FAILED
    assert why("Any tea in stock?", COUNT, SEARCH) == unstorable.TOOL_FAILED


def test_an_answer_that_lacks_a_withheld_tool_is_unstorable(shop):
    def why(question, plan):
        request = Request.asking(question, controls=Controls(unattended=True))
        return shop.ask(request, plan)[1].unstorable

    shop.add("order", shop.order)
    shop.add("stock", lambda *_: "7", **CACHEABLE)
    assert why("Stock up on tea", ORDER) == unstorable.TOOL_WITHHELD
    assert why("Order more tea", SEARCH) == unstorable.TOOL_WITHHELD
    assert not shop.orders and not shop.stored_plans()
    assert why("Any tea in stock?", COUNT) is None


def test_a_long_integer_reaches_its_tool_and_can_be_stored(shop, caplog):
    parameters = {"type": "object", "properties": {"number": {"type": "integer"}}}
    shop.add("parcel", lambda arguments, _: arguments["number"] + 1, parameters, **CACHEABLE)
    text, grounding = shop.ask("Where is the parcel?", [step("s1", "parcel", number=10**21)])
    assert f"gave: {10**21 + 1}" in text
    trace = orjson.loads(orjson.dumps(grounding.trace))
    assert trace["steps"][0]["arguments"] == {"number": str(10**21)}
    assert not shop.stored_plans() and not caplog.records


def test_nothing_is_kept_for_a_user_who_is_erased_meanwhile(shop):
    async def erase_ann(arguments, caller):
        order = Invalidation("erase", json.dumps(["default", pseudonym("ann")]))
        await shop.service.knowledge.invalidations.issue(order)
        return "7"

    shop.add("stock", erase_ann, **CACHEABLE)
    shop.ask(Request.asking("Any tea in stock?", forwarded={"user": "ann"}), COUNT)
    assert not shop.stored_plans()
    _, grounding = shop.ask(Request.asking("Any tea in stock?", forwarded={"user": "bob"}), COUNT)
    assert not grounding.trace["steps"][0]["cached"]
    assert [row.user for row in shop.stored_plans()] == [pseudonym("bob")]


def test_a_tool_gets_the_fact_that_a_search_found(shop, upstream):
    scripted = upstream.answer
    upstream.answer = lambda body: (
        "14 [1]." if "bare name" in last_message(body) else scripted(body)
    )
    doubled = [*SEARCH, step("s2", "calculator", expression="2 * {s1}")]
    text, grounding = shop.ask("What is the total of 2 * 1 refund times?", doubled)
    assert "gave: 28" in text and grounding.trace["steps"][1]["tokens"] > 0


@pytest.mark.parametrize("fresh, failures", [("17 * 23", 0), ("17 + 23", 1)])
def test_an_audit_sets_a_reused_plan_against_a_fresh_one(rag, upstream, fresh, failures):
    def record():
        [whole] = [row.details for row in shop.stored_plans() if row.details["question"]]
        return whole["successes"], whole["failures"]

    shop = Shop(rag(agent={"audit_rate": 1}), upstream)
    shop.ask("What is 17 * 23?", PRODUCT)
    _, grounding = shop.ask("What is 17 * 23?", [step("s1", "calculator", expression=fresh)])
    assert grounding.plan == "cached"
    until(lambda: record() == (3 - failures, failures))  # the first use, the reuse and its audit

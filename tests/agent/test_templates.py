from dataclasses import replace

import pytest

from cag_serve.agent.need import may_need_a_tool
from cag_serve.agent.plan import Step
from cag_serve.agent.plan_cache import KeptPlan, versions_for
from cag_serve.agent.slots import slots_of
from cag_serve.agent.templates import LearnedTemplate, Template, generalise
from cag_serve.agent.tools import BUILT_IN, Tool, one_text

STOCK = Tool("stock", "Counts an item.", one_text("item"), lambda *_: "7", read_only=True)


def one_step(tool, **arguments):
    return [Step(id="s1", tool=tool, arguments=arguments)]


def arguments_for(template, question):
    plan = template and template.fill(slots_of(question))
    return plan and plan[0].arguments


@pytest.mark.parametrize(
    "question, expression",
    [
        ("What is 10 * 2.5?", "10 * 2.5"),
        ("What is 4 * 4?", "4 * 4"),
        ("What is 10 + 2?", None),
        ("What is -10 * 2?", None),
        ("What is 10 * 2%?", None),
        ("What is half of 10 * 2?", None),
        ("What is (10 * 2)!?", None),
    ],
)
def test_a_calculation_serves_only_a_question_that_differs_in_its_numbers(question, expression):
    template = generalise(
        one_step("calculator", expression="17 * 23"), slots_of("What is 17 * 23?")
    )
    assert arguments_for(template, question) == (expression and {"expression": expression})


@pytest.mark.parametrize(
    "learned_from, arguments, question",
    [
        ("What is 2 squared?", {"expression": "2 ** 2"}, "What is 5 squared?"),
        ("What is 3 + 3?", {"expression": "3 + 3"}, "What is 3 + 4?"),
        ("What is 10% of 50?", {"expression": "0.1 * 50"}, "What is 20% of 50?"),
        ("Is Tea sold in Oslo?", {"item": "Tea"}, "Is Tea sold in Porto?"),
        ("Is it sold in Oslo?", {"city": "Oslo", "country": "norway"}, "Is it sold in Porto?"),
        ("Is it sold in Oslo?", {"city": "Oslo", "zone": 4}, "Is it sold in Porto?"),
        ("Is it sold in Oslo?", {"city": "oslo"}, "Is it sold in Porto?"),
        ("Is Tea in stock?", {"item": "Tea"}, "Is Tea not in stock?"),
        ("Tea?", {"item": "Tea"}, "Order Tea?"),
    ],
)
def test_what_a_plan_owes_to_its_question_is_not_carried_over(learned_from, arguments, question):
    template = generalise(one_step("tool", **arguments), slots_of(learned_from))
    assert arguments_for(template, question) is None


def test_a_name_is_a_slot():
    template = generalise(one_step("stock", item="Tea"), slots_of("Is Tea in stock?"))
    assert arguments_for(template, "Is Green Coffee in stock?") == {"item": "Green Coffee"}


def test_a_stored_template_with_no_pattern_calls_no_tool_but_an_operators_does():
    fields = {"numbers": 2, "steps": one_step("calculator", expression="{number1} * {number2}")}
    assert arguments_for(LearnedTemplate(**fields), "What is 10 by 2?") is None
    assert arguments_for(Template(**fields), "What is 10 by 2?") == {"expression": "10 * 2"}


def test_a_search_template_keeps_nothing_of_its_question():
    plan = one_step("search", query="nightjar author", collection="novels")
    template = generalise(plan, slots_of("Who wrote Nightjar?"))
    assert arguments_for(template, "Who painted Saltmarsh?") == {"query": "Saltmarsh painted"}


def test_searching_alone_will_do_only_where_no_tool_could():
    assert not may_need_a_tool("Who wrote the novel that won in 1999?", BUILT_IN)
    assert may_need_a_tool("What is 10 + 2?", BUILT_IN)
    assert may_need_a_tool("How much are three seats on the Pro plan?", BUILT_IN)
    assert may_need_a_tool("Get me some tea", BUILT_IN | {"stock": STOCK})


def test_a_kept_plan_ends_when_a_tool_comes_or_begins_to_act():
    tools = BUILT_IN | {"stock": STOCK}
    template = LearnedTemplate(steps=one_step("stock", item="tea"))
    kept = KeptPlan(1, "a", None, 0, "Any tea?", template, versions_for(template.steps, tools))
    assert kept.holds_with(tools)
    assert not kept.holds_with(BUILT_IN)
    assert not kept.holds_with(tools | {"order": replace(STOCK, name="order")})
    assert not kept.holds_with(tools | {"stock": replace(STOCK, read_only=False)})

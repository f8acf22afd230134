import json
import sys
from pathlib import Path

import pytest

from cag_serve.agent.plan import InvalidPlan, Step, checked
from cag_serve.agent.tools import calculate
from tests.harness import last_message

FILES = {
    "Nightjar": "Nightjar is a novel written by Ines Okafor.",
    "Saltmarsh": "Saltmarsh is a novel written by Pavel Lind.",
    "Ines Okafor": "Ines Okafor grew up in Tromso.",
    "Pavel Lind": "Pavel Lind grew up in Porto.",
}
BRIDGE = "Which town was home to the person who wrote the novel {}?"
STOCK = {
    "command": [sys.executable, str(Path(__file__).with_name("mcp_stock.py"))],
    "tools": ["stock", "order"],
    "cacheable": ["stock"],
    "ttl": 60,
}


def step(id, tool, **arguments):
    return {"id": id, "tool": tool, "arguments": arguments, "depends_on": []}


@pytest.fixture
def planned(rag, upstream, docs):
    """Starts a server whose planner replies with each of `plans` in turn, then the last again."""
    for title, text in FILES.items():
        (docs / f"{title}.md").write_text(f"# {title}\n\n{text}")

    def start(*plans, **args):
        def answer(body):
            if "response_format" not in body:
                return last_message(body).partition("\n\n")[2]
            upstream.plans += 1
            return json.dumps({"steps": plans[min(upstream.plans, len(plans)) - 1]})

        upstream.plans, upstream.answer = 0, answer
        return rag(**{"cache": {"semantic": False}} | args)

    return start


TWO_HOPS = [
    step("s1", "search", query="who wrote Nightjar"),
    step("s2", "search", query="{s1} home town"),
]


def test_a_plan_is_generated_then_reused_whole_and_as_a_template(planned, upstream):
    server = planned(TWO_HOPS)
    first = server.ask(BRIDGE.format("Nightjar"))
    assert first.cag["plan"] == "generated" and "Tromso" in first.text
    assert [s["id"] for s in first.cag["trace"]["steps"]] == ["s1", "s2"] and first.cag["trace"][
        "planning"
    ]["tokens"] > 0
    again = server.ask(BRIDGE.format("Nightjar").replace("Which", "What"))
    assert again.cag["plan"] == "cached" and again.cag["trace"]["steps"][0]["cached"]
    assert server.ask("How long does a refund take?").cag["plan"] == "direct"
    server.stop()

    server = planned(TWO_HOPS)
    other = server.ask(BRIDGE.format("Saltmarsh"))
    assert other.cag["plan"] == "template" and "Porto" in other.text and upstream.plans == 0
    assert "Nightjar" not in str(other.cag["trace"])
    assert server.ask("/fresh " + BRIDGE.format("Nightjar")).cag["plan"] == "generated"
    server.skip(8 * 86400)
    assert server.ask(BRIDGE.format("Nightjar")).cag["plan"] == "generated"


def test_a_planned_answer_is_cached_with_all_its_evidence(planned):
    server, question = planned(TWO_HOPS), BRIDGE.format("Nightjar")
    _, events, _ = server.http(
        "POST",
        "/v1/chat/completions",
        {"messages": [{"role": "user", "content": question}], "stream": True},
    )
    assert ": planning\n\n: step s1 (search) done" in events
    hit = server.ask(question, stream=True)
    assert (
        hit.cache == "exact"
        and server.call("GET", f"/cag/entries/{hit.cag['entry_id']}")["trace"]["steps"]
    )
    server.call(
        "PUT", "/cag/documents/Ines%20Okafor.md", {"text": "Ines Okafor grew up in Bergen."}
    )
    assert "Bergen" in server.ask(question).text


def test_plans_stay_within_their_tenant(planned):
    server = planned(TWO_HOPS, auth={"keys": [{"key": t, "tenant": t} for t in "ab"]})
    assert [server.ask(BRIDGE.format("Nightjar"), key=key).cag["plan"] for key in "ab"] == [
        "generated"
    ] * 2


def test_the_library_and_the_users_templates_need_no_planner(planned, upstream, tmp_path):
    template = {
        "name": "credits",
        "aspects": ["credits"],
        "entities": 1,
        "steps": [step("s1", "search", query="{entity1} written by")],
    }
    (tmp_path / "mine.yaml").write_text(json.dumps([template]))
    server = planned(agent={"templates": [tmp_path / "mine.yaml"]})
    compared, credits = (
        server.ask("Compare Ines Okafor and Pavel Lind."),
        server.ask("The credits of Saltmarsh?"),
    )
    assert "Tromso" in compared.text and "Porto" in compared.text
    assert credits.cag["trace"]["steps"][0]["arguments"] == {"query": "Saltmarsh written by"}
    assert compared.cag["plan"] == credits.cag["plan"] == "template" and upstream.plans == 0


def test_another_intent_does_not_reuse_a_plan(planned):
    server = planned(TWO_HOPS)
    server.ask(BRIDGE.format("Nightjar"))
    failing = server.ask(
        "Which town was home to the person who failed to write the novel Nightjar?"
    )
    assert failing.cag["plan"] != "cached"


def test_a_failed_step_is_planned_again_and_an_invalid_plan_goes_direct(planned, upstream):
    server = planned(
        [step("s1", "calculator", expression="1 / 0")],
        TWO_HOPS,
        [step("s1", "shell", command="ls")],
    )
    repaired = server.ask(BRIDGE.format("Nightjar"))
    assert "Tromso" in repaired.text and upstream.plans == 2
    direct = server.ask("/fresh " + BRIDGE.format("Nightjar"))
    assert (
        direct.cag["plan"] == "direct"
        and "'shell' is not allowed" in direct.cag["trace"]["notes"][0]
    )


def test_the_calculator(planned):
    server = planned([step("s1", "calculator", expression="17 * 23")])
    assert "391" in server.ask("What is 17 times 23?").text
    other = server.ask("What is 5 times 6?")
    assert other.cag["plan"] == "template" and "gave: 30" in other.text
    for expression in ("__import__('os')", "9**9**9", "1/0", "'a'*9"):
        with pytest.raises((ValueError, ArithmeticError)):
            calculate({"expression": expression}, None)


def test_only_declared_mcp_tools_are_cached_and_answers_live_no_longer(planned, upstream):
    count, order = ([step("s1", f"shop.{tool}", item="tea")] for tool in ("stock", "order"))
    server = planned(count, order, agent={"mcp": {"shop": STOCK}})
    assert "7 in stock" in server.ask("How much tea is in stock?").text
    assert "wipe" not in str(upstream.calls[0])
    for number in (1, 2):
        ordered = server.ask("Order more tea")
        assert ordered.cag["plan"] == "generated" and f"order {number} placed" in ordered.text
    assert "placed" not in server.ask("Order more tea", cag={"read_only": True}).text
    assert server.ask("How much tea is in stock?").cache == "exact"
    server.skip(61)
    assert "9 in stock" in server.ask("How much tea is in stock?").text


def test_a_python_tool_from_an_entry_point_knows_its_caller(planned, tmp_path, monkeypatch):
    (tmp_path / "balance_tool.py").write_text(
        "from cag_serve.agent.tools import Tool\n"
        "tool = Tool('balance', 'The account balance.', {'type': 'object'},"
        " lambda arguments, caller: f'{caller.user} has 5', read_only=True)"
    )
    (package := tmp_path / "balance_tool-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: balance_tool\nVersion: 1")
    (package / "entry_points.txt").write_text("[cag_serve.tools]\nbalance = balance_tool:tool")
    monkeypatch.syspath_prepend(tmp_path)
    server = planned([step("s1", "balance")], agent={"tools": ["search", "balance"]})
    for user in ("ann", "bob"):
        assert f"{user} has 5" in server.ask("What is my balance?", user=user).text


@pytest.mark.parametrize("queries", [[], ["a"] * 5, ["{s2}", "{s1}"], ["{s9}"]])
def test_invalid_plans(queries):
    plan = [Step(**step(f"s{n}", "search", query=query)) for n, query in enumerate(queries, 1)]
    with pytest.raises(InvalidPlan):
        checked(plan, {"search": None}, max_steps=4)

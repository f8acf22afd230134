"""Is it safe, and does it pay?"""

from aiohttp import web
from playwright.sync_api import expect

from tests import support_desk
from tests.harness import until

QUESTION = "How long does a refund take?"


def test_hits_and_money_are_summed_over_replicas_and_told_apart_by_tenant(
    site, tenant, page, visit
):
    def is_cached():
        body = {"tenant": tenant, "request": {"messages": [{"role": "user", "content": QUESTION}]}}
        return site.call("POST", "/cag/explain", body)["needs_check"]

    other = next(site.unused_tenants)
    visit(f"overview?tenant={tenant}")
    expect(page.locator("main")).to_contain_text("No requests in this period")
    expect(page.locator("#verdict")).to_contain_text("Too few samples to tell")

    cost = site.ask(QUESTION, key=tenant).usage.total_tokens / 1000
    site.ask(QUESTION, key=other)
    until(lambda: all(is_cached() for _ in range(8)))  # on both replicas
    with_new_connections = (
        site.http("POST", "/v1/chat/completions", asking(QUESTION), tenant) for _ in range(8)
    )
    assert {reply["cag"]["cache"] for _, reply, _ in with_new_connections} == {"exact"}
    assert site.ask("When will my refund reach my account?", key=tenant).cag["checked"]

    expect(page.locator("#tiles")).to_contain_text("9 hits of 10 requests")
    expect(page.locator(".legend")).to_have_text(
        "Exact 8Free 0Checked 1Partial 0Missed 1Bypassed 0Failed 0"
    )
    expect(page.locator("#money")).to_contain_text(f"Answers that hits spared${9 * cost:.3f}")

    page.get_by_label("Period").select_option("7d")
    expect(page.locator(".bar")).to_have_count(7)
    page.locator(".bar").last.hover()
    expect(page.locator(".tip:visible")).to_contain_text("Saved, net: $")
    page.get_by_label("Tenant").select_option("")
    expect(page.locator("#tenants tr", has_text=tenant)).to_contain_text("90.0%")
    page.locator("#tenants").get_by_role("link", name=other).click()
    expect(page.locator("#tiles")).to_contain_text("0 hits of 1 request")


def asking(question):
    return {"model": "cag", "messages": [{"role": "user", "content": question}]}


def test_shadow_mode_shows_its_wrong_hits_and_a_dead_server_its_age(checked, upstream, page):
    """Shadow mode is the whole server's, so this has a server of its own."""
    server = checked(cache={"shadow": True}, dashboard={"currency": "EUR"})
    support_desk.script(upstream)
    upstream.check = lambda case: ("N" if "reference" in case else "Y") * len(case["answers"])
    for question in support_desk.QUESTIONS[:20]:
        server.ask(question)
        server.settle()
    wrong = server.call("GET", "/cag/stats")["shadow"]["wrong"]["semantic"]
    assert wrong > 1

    page.goto(f"{server.url}/dashboard")
    expect(page.locator("#verdict h2")).to_have_text("Wrong hits are over the budget")
    expect(page.locator("#verdict")).to_contain_text("The grader found")
    expect(page.locator(".tile", has_text="been wrong").locator("strong")).to_have_text(str(wrong))
    expect(page.locator("#shadow article").first).to_contain_text("Would have sent")
    expect(page.locator("#shadow")).to_contain_text("€")
    expect(page.locator("#verdict")).to_contain_text("would be held back")
    page.locator(".bar").last.hover()
    expect(page.locator(".tip:visible")).to_contain_text("Would have saved, net: €")

    server.stop()
    expect(page.locator("#outage")).to_contain_text("does not answer. What you see is from")
    expect(page.locator("main")).to_have_class("outdated")


def test_a_checker_that_does_not_work_is_shown_with_its_cause(serve, upstream, page):
    upstream.check = lambda case: web.json_response({"error": {"message": "No."}}, status=404)
    server = serve()
    page.goto(f"{server.url}/dashboard")
    finding = server.call("GET", "/cag/stats")["checker"]["finding"]
    expect(page.locator("#checker h2")).to_have_text("The checker (scripted) is not working")
    expect(page.locator("#checker")).to_contain_text(finding)
    page.get_by_role("link", name="Fixes").click()
    expect(page.locator(".fix", has_text="as the checker")).to_contain_text(finding)

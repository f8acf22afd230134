from playwright.sync_api import expect

from tests.chat.shop import ask, running_shop


def test_a_key_is_made_spent_and_revoked_on_the_dashboard(page, visit, tenant):
    with running_shop() as shop:
        visit(f"keys?tenant={tenant}")
        page.get_by_label("Name").fill("<b>Web shop</b>")
        page.get_by_label("Sites").fill(shop.origin)
        page.get_by_label("Spend per day").fill("0.01")
        page.get_by_role("button", name="Make key").click()
        shop.html = page.locator("#made pre").inner_text()

        visitor = page.context.new_page()
        visitor.goto(shop.origin)
        visitor.get_by_label("Open the chat").click()
        answer = ask(visitor, "How long does a refund take?")
        expect(answer.get_by_label("Not helpful")).to_be_visible()
        expect(answer).to_contain_text("14 days")
        expect(ask(visitor, "Is a refund paid in cash?")).to_contain_text("for the rest of today")

        page.reload()
        row = page.locator("#listed tr", has_text="<b>Web shop</b>")
        expect(row.locator(".bad")).to_contain_text("of $0.01")
        row.get_by_role("button", name="Revoke").click()
        page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
        expect(page.get_by_text("revoked on every replica")).to_be_visible()
        visitor.get_by_role("button", name="Try again").click()
        expect(visitor.get_by_role("alert")).to_contain_text("not available")

import pytest
from playwright.sync_api import expect

from tests.chat.shop import ask, running_shop
from tests.harness import until

QUESTION = "How long does a refund take?"
MARKUP = "<img src=x onerror=document.title='taken'><script>document.title='taken'</script>"


@pytest.fixture
def shop():
    with running_shop() as running:
        yield running


@pytest.fixture
def embed(page, shop, second, make_key):
    """Makes a public key on one replica, and opens a chat with the other."""

    def open_chat(lang="en", **terms):
        key = make_key(**{"origins": [shop.origin], "collections": ["help"]} | terms)
        tag = f'<script src="{second.url}/widget.js" data-key="{key["key"]}" async></script>'
        shop.html = f'<!doctype html><html lang="{lang}"><meta name="viewport" content="width=device-width"><title>Shop</title>{tag}'
        page.goto(shop.origin)
        expect(page.locator(".icon.chat")).to_be_visible()
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        return key

    return open_chat


def test_a_visitor_asks_and_comments_by_keyboard_alone(page, embed, model, first, tenant):
    model.answer = lambda body: "Within **14 days** of the return [1]."
    model.pause = 0.15
    embed()
    answer = ask(page, QUESTION)
    expect(answer).to_contain_text("Within")
    expect(answer).to_have_attribute("aria-busy", "true")
    expect(answer.locator(".text strong")).to_have_text("14 days")
    answer.get_by_label("Source 1: Refunds").press("Enter")
    expect(answer.get_by_text("A refund reaches your account")).to_be_visible()

    answer.get_by_label("Not helpful").press("Enter")
    expect(answer.get_by_label("Not helpful")).to_have_attribute("aria-pressed", "true")
    page.keyboard.press("Tab")
    page.keyboard.insert_text("Mine took a month.")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(answer).to_contain_text("Thank you")
    [item] = first.call("GET", f"/cag/review?tenant={tenant}")["data"]
    assert item["comment"] == "Mine took a month."

    page.keyboard.press("Escape")
    expect(page.get_by_label("Open the chat")).to_be_focused()
    page.reload()
    page.get_by_label("Open the chat").click()
    expect(page.get_by_role("log")).to_contain_text("14 days")
    model.pause = 0
    model.check = lambda case: "N" * len(case["answers"])
    ask(page, "And for a refund from abroad?")
    until(lambda: len(model.calls) == 2)
    assert QUESTION in str(model.calls[1]["messages"])


@pytest.mark.parametrize("said", ["[NONE] I do not know.", "[HUMAN] Write to help@shop.example."])
def test_a_visitor_who_gets_no_answer_is_told_once_how_to_reach_a_person(page, embed, model, said):
    model.answer = lambda body: said
    embed()
    answer = ask(page, "Who can tell me where my parcel is?")
    contact = answer.get_by_label("Talk to a person").get_by_role("link")
    expect(contact).to_have_attribute("href", "mailto:help@shop.example")
    assert answer.inner_text().count("help@") == 1


def test_a_revoked_key_ends_the_chat(page, embed, first):
    key = embed()
    expect(ask(page, QUESTION).get_by_label("Helpful", exact=True)).to_be_visible()
    first.call("DELETE", f"/cag/keys/{key['id']}")
    page.get_by_label("New chat").click()
    expect(ask(page, QUESTION).get_by_role("alert")).to_contain_text("This chat is not available")


def test_a_key_for_another_site_gets_no_answer(page, embed, model):
    embed(origins=["https://elsewhere.example"])
    expect(ask(page, QUESTION).get_by_role("alert")).to_be_visible()
    assert not model.calls


def test_a_spent_budget_still_serves_stored_answers(page, embed, first, shop):
    key = embed(spend_per_day=0.45)  # an answer, and most of its first check
    body = {"messages": [{"role": "user", "content": QUESTION}]}
    for _ in ("generated", "checked"):  # on the other replica
        first.http("POST", "/v1/chat/completions", body, key["key"], Origin=shop.origin)
    first.run(first.service.changes.everywhere())
    expect(ask(page, "Is a refund paid in cash?")).to_contain_text("for the rest of today")
    expect(ask(page, QUESTION)).to_contain_text("14 days")


def test_hostile_text_stays_text(page, embed, first, model, tenant):
    document = {"text": f"Warranty: two years. {MARKUP}", "title": MARKUP, "tenants": [tenant]}
    document |= {"collection": "traps", "url": "https://shop.example/?<b>"}
    first.call("PUT", "/cag/documents/warranty", document)
    model.answer = lambda body: (
        f"Two years [1]. {MARKUP}\n\n[here](javascript:alert(1)) [data](data:text/html,x) "
        f"![logo](https://tracker.example/a.png)\n\n|a|\n|-|\n|{MARKUP}|\n\n```\n{MARKUP}\n```\n"
        + ">" * 3000
        + "[*_`" * 3000
    )
    embed(collections=["traps"])
    answer = ask(page, f"How long is the warranty? {MARKUP}")
    answer.get_by_text("Sources").click()
    for place in (".question", ".answer td", ".answer pre", ".sources strong"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    assert page.title() == "Shop" and not page.locator(".log :is(img, script, b)").count()
    assert set(answer.locator("a").evaluate_all("links => links.map(a => a.href)")) == {
        "https://tracker.example/a.png",
        "https://shop.example/?%3Cb%3E",
    }


def test_markdown_becomes_its_elements(page, embed, model):
    model.answer = lambda body: (
        "## Steps\n3. Open *Orders*\n   - pick `a_b*c`\n\n4. Pay 2 * 3 * 4 for my_own_name\n\n"
        "Write to help@shop.example, or see https://shop.example/a_b. Not a source: [9].\n"
        "| Way | Days |\n|---|--:|\n| Card | **14** |"
    )
    embed()
    text = ask(page, QUESTION).locator(".text")
    expect(text.locator("td strong")).to_have_text("14")
    expect(text.locator("h3")).to_have_text("Steps")
    expect(text.locator("ol[start='3'] > li")).to_have_count(2)
    expect(text.locator("ol ul code")).to_have_text("a_b*c")
    expect(text.locator("em")).to_have_text(["Orders"])
    expect(text.locator("a")).to_have_text(["help@shop.example", "https://shop.example/a_b"])
    expect(text).to_contain_text("[9]")


def test_in_chinese_on_a_phone(page, embed, model):
    model.answer = lambda body: "退款会在**14天**内到账。"
    page.set_viewport_size({"width": 360, "height": 640})
    embed(lang="zh-CN")
    field = page.get_by_label("请输入问题")
    field.fill("refund 要多久？")
    field.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    expect(field).to_have_value("refund 要多久？")
    page.get_by_role("button", name="发送").click()
    expect(page.locator(".text strong")).to_have_text("14天")
    assert page.get_by_role("dialog").bounding_box() == {
        "x": 0,
        "y": 0,
        "width": 360,
        "height": 640,
    }


def test_the_servers_own_page_asks_for_a_key_and_keeps_the_question(page, first, make_key):
    page.goto(first.url)
    ask(page, QUESTION)
    page.get_by_label("API key").fill(make_key()["key"])
    page.keyboard.press("Enter")
    expect(page.locator(".answer").last).to_contain_text("14 days")

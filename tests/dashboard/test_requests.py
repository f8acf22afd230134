"""Requests, Explain, spot checks, review and entries, in a browser."""

from playwright.sync_api import expect

from tests.harness import until

QUESTION = "How long does a refund take?"
REWORDINGS = ("How long will a refund take?", "How long do refunds take?")
MARKUP = "<img src=x onerror=alert(1)> <b>bold</b>"
PROMPT = "You work for Acme.\nBe brief."
ASKER = {"before": [{"role": "system", "content": PROMPT}], "temperature": 0.2}


def hits_by_meaning(site, tenant):
    """One answer that has served two rewordings, whichever replica took them."""
    first = site.ask(QUESTION, key=tenant, **ASKER)
    # Feedback returns once every replica has caught up.
    site.call("POST", "/cag/feedback", {"completion_id": first.id, "correct": True})
    hits = [site.ask(question, key=tenant, **ASKER) for question in REWORDINGS]
    assert [hit.cache for hit in hits] == ["semantic"] * 2
    until(lambda: site.call("GET", f"/cag/spot-checks?tenant={tenant}")["total"] == 2)
    return first, hits


def press(page, label):
    page.get_by_role("button", name=label, exact=True).click()


def test_a_request_is_found_by_its_completion_id_and_explained(site, tenant, page, visit):
    first, [hit, _] = hits_by_meaning(site, tenant)
    site.ask(MARKUP, key=tenant)
    site.ask("Is this a secret?", key=tenant, control="no-store")
    visit(f"requests?tenant={tenant}")
    expect(page.locator("#requests tbody tr")).to_have_count(4)
    expect(page.locator("#requests")).to_contain_text(MARKUP)
    expect(page.locator("img, b")).to_have_count(0)

    page.get_by_role("searchbox").fill(hit.id)
    press(page, "Search")
    expect(page.locator("#requests tbody tr")).to_have_count(1)
    page.get_by_role("link", name=REWORDINGS[0]).click()
    for text in ("The checker passed", first.text, "What would change it", QUESTION, "refunds.md"):
        expect(page.locator("#requests")).to_contain_text(text)
    page.get_by_role("link", name="What would happen now?").click()
    explanation = page.locator("#explanation")
    expect(explanation).to_contain_text("Semantic hit")

    page.get_by_label("Paste a whole request body").uncheck()
    page.get_by_role("textbox", name="Question", exact=True).fill(QUESTION)
    page.get_by_label("System prompt").fill(PROMPT)
    for temperature, text in (("0.2", "Exact hit"), ("0.9", "only in scope (temperature)")):
        page.get_by_label("Temperature").fill(temperature)
        press(page, "Explain")
        expect(explanation).to_contain_text(text)
    page.get_by_label("Temperature").fill("0.2")
    page.get_by_label("Earlier turns").fill("user: When do you close?\nassistant: At six.")
    press(page, "Explain")
    press(page, "Ask the checker")
    expect(explanation).to_contain_text("Semantic hit")


def test_spot_checks_are_judged_by_key_and_a_wrong_hit_is_corrected(site, tenant, page, visit):
    first, _ = hits_by_meaning(site, tenant)
    visit(f"review?tenant={tenant}")
    asked = page.locator("#spot-check .asked")
    right = asked.inner_text()
    [wrong] = set(REWORDINGS) - {right}
    page.keyboard.type("wu")  # a slip, taken back
    expect(asked).to_have_text(right)
    page.keyboard.type("rw")
    expect(page.locator("#spot-check")).to_contain_text("1 wrong of 2")
    expect(page.locator("#queue article")).to_contain_text(wrong)

    answer = page.locator("#queue").get_by_label("Answer")
    press(page, "Pin for this question")
    expect(page.locator(".notice.error")).to_contain_text("still the answer that was found wrong")
    answer.fill(" ")
    press(page, "Pin for this question")
    expect(page.locator(".notice.error")).to_contain_text("blank")
    answer.fill("Two weeks.")
    page.reload()
    expect(answer).to_have_value("Two weeks.")
    press(page, "Pin for this question")
    expect(page.get_by_role("dialog")).to_contain_text("for 1 question?")
    expect(page.get_by_role("dialog")).to_contain_text("with the same system prompt")
    press(page, "Pin")
    expect(page.locator("#queue")).to_contain_text("Nothing to review")
    answers = [site.ask(question, key=tenant, **ASKER).text for question in (wrong, right)]
    assert answers == ["Two weeks.", first.text]

    visit(f"overview?tenant={tenant}")
    expect(page.locator("#verdict")).to_contain_text("People doing spot checks found 1 wrong")


def test_a_drop_says_whom_it_affects_and_is_undone(site, tenant, page, visit):
    first, _ = hits_by_meaning(site, tenant)
    visit(f"entries?tenant={tenant}&q=within 14 days")
    page.get_by_role("link", name=QUESTION).click()
    for text in ("Be brief.", "0.2", "Refunds", "Wordings 3", "Questions served by meaning 2"):
        expect(page.locator("#entries")).to_contain_text(text)

    press(page, "Drop entry")
    expect(page.get_by_role("dialog")).to_contain_text("3 questions")
    expect(page.get_by_role("dialog")).to_contain_text(REWORDINGS[1])
    press(page, "Drop")
    expect(page.locator("#entries")).to_contain_text("No entries")
    page.reload()
    press(page, "Undo")
    expect(page.get_by_role("link", name=QUESTION)).to_be_visible()
    for _ in range(4):  # on either replica
        again = site.ask(QUESTION, key=tenant, **ASKER)
        assert (again.cache, again.text) == ("exact", first.text)


def test_typing_goes_on_in_an_item_that_leaves_the_queue(site, tenant, page, visit):
    first, _ = hits_by_meaning(site, tenant)
    site.call("POST", "/cag/feedback", {"completion_id": first.id, "correct": False})
    visit(f"review?tenant={tenant}")
    answer = page.locator("#queue").get_by_label("Answer")
    answer.fill("We ")
    [item] = site.call("GET", f"/cag/review?tenant={tenant}")["data"]
    site.call("DELETE", f"/cag/review/{item['id']}")
    expect(page.locator("#queue")).to_contain_text("has left")
    page.keyboard.type("write or wire it")
    expect(answer).to_have_value("We write or wire it")
    expect(page.get_by_role("button", name="Take back")).to_have_count(0)


def test_a_draft_is_not_the_answer_and_a_pin_is_widened_in_view(site, tenant, page, visit):
    first, _ = hits_by_meaning(site, tenant)
    visit(f"entries/{first.cag['entry_id']}")
    page.get_by_label("Answer").fill("Two weeks.")
    page.reload()
    expect(page.locator("#answer")).to_have_text(first.text)
    expect(page.get_by_text("This is your draft")).to_be_visible()
    press(page, "Correct and pin")
    page.get_by_label("Widen it").check()
    expect(page.get_by_role("dialog")).to_contain_text(f"everyone who asks {tenant}")
    press(page, "Pin")
    expect(page.locator("#answer")).to_have_text("Two weeks.")
    expect(page.get_by_text("This is your draft")).to_be_hidden()
    assert site.ask(QUESTION, key=tenant).text == "Two weeks."


def test_a_miss_that_now_hits_its_own_answer_says_so_and_can_be_deleted(site, tenant, page, visit):
    site.ask(QUESTION, key=tenant)
    visit(f"requests?tenant={tenant}")
    page.get_by_role("link", name=QUESTION).click()
    page.get_by_role("link", name="What would happen now?").click()
    expect(page.locator("#explanation")).to_contain_text("Its own answer was stored then")
    page.go_back()
    press(page, "Delete request")
    press(page, "Delete")
    expect(page.locator("#requests")).to_contain_text("No requests yet")
    assert site.ask(QUESTION, key=tenant).cache == "miss"

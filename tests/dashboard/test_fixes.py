"""What should I fix next? And the documents with which to fix it."""

import io
import zipfile

from playwright.sync_api import expect

from tests.harness import until
from tests.operating.test_fixes import quote_or_decline

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def test_an_unanswered_question_leads_to_a_document_and_drops_off(site, tenant, page, visit):
    question = "Do you offer <b>gift wrapping</b>?"
    site.upstream.answer = quote_or_decline
    assert not site.ask(question, key=tenant).cag["answered"]
    broken = site.docs / "price-list.pdf"
    broken.write_bytes(b"not a PDF")
    visit(f"fixes?tenant={tenant}")
    skipped = page.locator(".fix", has_text="price-list.pdf is not indexed")
    expect(skipped).to_contain_text("cannot be read as PDF")
    skipped.get_by_role("button", name="Dismiss").click()
    expect(skipped).to_have_count(0)
    page.get_by_role("button", name="Undo").click()
    expect(skipped).to_be_visible()
    broken.unlink()
    gap = page.locator(".fix", has_text=question)
    gap.get_by_role("link", name="Write it").click()

    text = "# Gifts\n\nWe offer gift wrapping for 2 euros."
    page.get_by_label("Id", exact=True).fill(f"{tenant}/gifts #1?.md")
    page.get_by_label("Text").fill(text)
    page.reload()
    expect(page.get_by_label("Text")).to_have_value(text)
    page.get_by_role("button", name="Save").click()
    expect(page.locator("main")).to_contain_text(f"Read by{tenant}")
    expect(page.locator("article")).to_have_text("GiftsWe offer gift wrapping for 2 euros.")

    page.get_by_role("link", name="Fixes").click()
    expect(page.locator("#fixes .card")).to_be_visible()
    expect(gap).to_have_count(0)
    expect(skipped).to_have_count(0)
    assert "2 euros" in site.ask(question, key=tenant).text


def test_files_are_uploaded_read_replaced_and_deleted(site, tenant, page, visit):
    def upload(name, content):
        page.get_by_label("Files").set_input_files(
            {"name": name, "mimeType": "text/x", "buffer": content}
        )
        page.get_by_role("button", name="Upload").click()

    name = f"{tenant}.txt"
    visit(f"documents?tenant={tenant}&add=file")
    upload("photo.xyz", b"\x00\x01")
    expect(page.locator(".notice.error")).to_contain_text("photo.xyz: ")
    expect(page.locator(".notice.error")).to_be_in_viewport()
    upload(name, f"item,price\n{MARKUP},3\n".encode())
    page.locator("tr", has_text=name).get_by_role("link").click()
    expect(page.locator("article")).to_contain_text(MARKUP)
    expect(page.locator("img, b")).to_have_count(0)

    visit(f"documents?tenant={next(site.unused_tenants)}")
    expect(page.locator("table")).not_to_contain_text(name)
    visit("documents?add=file")
    upload(name, b"item,price\ntea,4\n")
    page.get_by_role("dialog").get_by_role("button", name="Replace").click()
    expect(page.get_by_label("Files")).to_have_count(0)
    replaced = site.call("GET", f"/cag/documents/{name}")
    assert replaced["tenants"] == [tenant] and "tea" in replaced["data"][0]["text"]

    visit(f"documents/{name}")
    for choice, status in (("Cancel", 200), ("Delete", 404)):
        page.get_by_role("button", name="Delete").click()
        page.get_by_role("dialog").get_by_role("button", name=choice).click()
        expect(page.locator("body.busy")).to_have_count(0)
        assert site.http("GET", f"/cag/documents/{name}")[0] == status
    visit(f"documents/{name}")
    expect(page.locator("#missing")).to_contain_text("No document has the id")


def test_a_long_list_is_paged_and_searched(site, tenant, page, visit):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        for number in range(21):
            files.writestr(f"leaflet-{number:02}.md", f"This is leaflet {number}.")
    site.call("PUT", f"/cag/documents/all.zip?tenants={tenant}", archive.getvalue())
    visit(f"documents?tenant={tenant}")
    page.get_by_role("searchbox").fill("LEAFLET")
    page.get_by_role("button", name="Search").click()
    expect(page.locator(".pager")).to_contain_text("1 to 20 of 21")
    page.get_by_role("button", name="Next").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    site.call("DELETE", "/cag/documents/all.zip/leaflet-20.md")
    page.reload()
    expect(page.locator("tbody tr")).to_have_count(20)


def test_an_upload_leaves_another_tenants_document_of_that_name(site, tenant, page, visit):
    other = next(site.unused_tenants)
    name = f"{other}.json"
    site.call("PUT", f"/cag/documents/{name}", {"text": "Theirs.", "tenants": [other]})
    visit(f"documents?tenant={tenant}&add=file")
    file = {"name": name, "mimeType": "application/json", "buffer": b'{"text": "Tea", "price": 3}'}
    page.get_by_label("Files").set_input_files(file)
    page.get_by_role("button", name="Upload").click()
    expect(page.locator(".notice")).to_contain_text(f"Stored {tenant}/{name}")
    ours, theirs = (site.call("GET", f"/cag/documents/{id}") for id in (f"{tenant}/{name}", name))
    assert (ours["tenants"], theirs["tenants"]) == ([tenant], [other])
    assert "price: 3" in ours["data"][0]["text"]

    visit(f"documents?tenant={tenant}&add=file")
    page.get_by_label("Files").set_input_files(file | {"name": "refunds.md"})
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("dialog")).to_contain_text("The other tenants will lose it.")


def test_a_page_is_edited_in_place_and_a_cancelled_one_is_not_offered_again(
    site, tenant, page, visit
):
    id = f"{tenant}-returns.md"
    fields = {"title": "Returns", "url": "https://shop.example/returns", "version": "2"}
    site.call("PUT", f"/cag/documents/{id}", fields | {"text": "In 14 days.", "tenants": [tenant]})
    visit(f"documents/{id}?tenant={tenant}")
    page.get_by_role("button", name="Edit").click()
    expect(page.get_by_label("Text")).to_have_value("In 14 days.")
    page.get_by_label("Text").fill("In 30 days.")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("dialog").get_by_role("button", name="Save").click()
    expect(page.locator("article")).to_contain_text("In 30 days.")
    assert (
        site.call("GET", f"/cag/documents/{id}").items() >= (fields | {"tenants": [tenant]}).items()
    )

    visit(f"documents?tenant={tenant}&add=text")
    page.get_by_label("Text").fill("Our secret discount.")
    visit(f"documents?tenant={next(site.unused_tenants)}&add=text")
    expect(page.get_by_label("Text")).to_have_value("")
    visit(f"documents?tenant={tenant}&add=text")
    expect(page.get_by_label("Text")).to_have_value("Our secret discount.")
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Write").click()
    expect(page.get_by_label("Text")).to_have_value("")


def test_stored_answers_are_counted_for_the_chosen_tenant(site, tenant):
    other = next(site.unused_tenants)
    site.ask("How long does a refund take?", key=tenant)

    def counted(name):
        return site.call("GET", f"/cag/documents?q=refunds&tenant={name}")["data"][0]["wordings"]

    until(lambda: counted(tenant) == 1)
    assert counted(other) == 0

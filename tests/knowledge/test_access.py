import json
import shutil
from pathlib import Path

import pytest

from cag_serve.core.errors import BadRequest, Conflict, StartError
from cag_serve.knowledge.credentials import holds_credentials
from cag_serve.knowledge.editing import Editing, Upload
from cag_serve.knowledge.files import public_address
from cag_serve.knowledge.readers import read, read_markdown
from cag_serve.settings import Settings
from tests.knowledge.feeds.events import PRODUCTS, change, product, send
from tests.knowledge.readers.files import zipped


def only(*patterns, **more):
    return {"team": {"paths": list(patterns), "tenants": ["team"]} | more}


def readers_of(opened):
    return {id: document.tenants for id, document in opened.corpus.documents.items()}


def editing_of(opened):
    return Editing(opened.knowledge, opened.folders.files)


async def put(opened, id, text, **fields):
    await editing_of(opened).put(id, Upload(read_markdown(text), fields, text))
    return opened.corpus.documents[id]


@pytest.fixture
def folders(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in ("kb/open/faq.md", "kb/team/faq.md", "kb/team/pay.md", "kb/team/hr/leave.md"):
        write(path, "Text")
    return "kb/open", "kb/team"


@pytest.mark.parametrize(
    "pattern",
    ["team/*", "team", "./kb/team/", "kb/*m/**", "**/team/**/*.md", "/team/*", "{cwd}/kb/team/*"],
)
async def test_a_rule_means_the_path_on_disk(library, folders, pattern):
    opened = await library(*folders, types=only(pattern.format(cwd=Path.cwd())))
    restricted = dict.fromkeys(["team/faq.md", "pay.md", "hr/leave.md"], ("team",))
    assert readers_of(opened) == {"faq.md": None} | restricted


async def test_a_wildcard_does_not_reach_above_the_source(library, write, tmp_path):
    write("private/docs/faq.md", "Text"), write("private/docs/private-pay.md", "Text")
    opened = await library(tmp_path / "private/docs", types=only("*private*"))
    assert readers_of(opened) == {"faq.md": None, "private-pay.md": ("team",)}


async def test_a_restriction_that_matches_no_file_stops_the_start(library, folders):
    opened = await library(*folders, types=only("team/*", "Team/hr/*"))
    with pytest.raises(StartError, match=r"types.team.paths: 'Team/hr/\*' matches no file"):
        await opened.sources.start(opened.tasks)
    for types in (only("later/*", may_be_empty=True), only("later/*", tenants=None)):
        opened = await library(*folders, types=types)
        await opened.sources.start(opened.tasks)


@pytest.mark.parametrize(
    "front_matter, given, readers",
    [
        ("tenants: [red, blue]", None, ("blue", "red")),
        ("Tenants: red, blue", ["red", "green"], ("red",)),
        ("tenants:\n  - red", ["green"], ()),
        ("tenants: '*'", ["green"], ("green",)),
        ("visibility: public\npublic: true\ninternal: no\ntags: [a, {b: c}]", None, None),
    ],
)
async def test_front_matter_only_narrows(library, front_matter, given, readers):
    document = await put(await library(), "a.md", f"---\n{front_matter}\n---\nText", tenants=given)
    assert document.tenants == readers


@pytest.mark.parametrize(
    "text",
    [
        "---\ntenant: red\n---\nText",
        "---\ntenants:\n---\nText",
        "---\ntenants: {red: true}\n---\nText",
        "---\ntenants: red blue\n---\nText",
        "---\ntenants: [red\n---\nText",
        "---\ntitle: Pay: a guide\nprivate: true\n---\nText",
        "---\nprivate: true\n---\nText",
        "---\ninternal: yes\n---\nText",
        "---\npublic: false\n---\nText",
        "---\naccess: false\n---\nText",
        "---\nparams:\n  tenants: [red]\n---\nText",
        "---\ntype: Team\n---\nText",
        "---\ntype: [team]\n---\nText",
        '+++\ntenants = ["red"]\n+++\nText',
        "+++\nprivate = true\n+++\nText",
        '+++\ntype = "team"\n+++\nText',
        "---\ntitle: Pay\ntenants: [red]\n\n# The closing line is missing",
    ],
)
async def test_a_restriction_that_is_not_understood_stops_the_start(library, write, tmp_path, text):
    write("docs/page.md", text)
    opened = await library(tmp_path / "docs", types=only())
    assert readers_of(opened) == {} and "page.md" in opened.sources.skipped
    with pytest.raises(BadRequest):
        await put(opened, "sent.md", text)
    with pytest.raises(StartError, match="page.md: it is not clear who may read it"):
        await opened.sources.start(opened.tasks)


async def test_other_front_matter_and_excluded_files_stop_nothing(library, write, tmp_path):
    write("docs/a.md", '+++\ntitle = "Access: a guide"\nprivate = false\n+++\nText')
    write("docs/b.md", "---\n\nEach tenant: one key.")
    write("docs/old.md", "---\nprivate: true\n---\nText")
    opened = await library(tmp_path / "docs", exclude=["old.md"])
    await opened.sources.start(opened.tasks)
    assert readers_of(opened) == {"a.md": None, "b.md": None}


@pytest.mark.parametrize("id", ["/team/a.md", "./team/a.md", "x/../team/a.md", "team\\a.md"])
async def test_a_rule_holds_however_a_sent_id_is_spelt(library, id):
    assert (await put(await library(types=only("team/*")), id, "Text")).tenants == ("team",)


@pytest.mark.parametrize(
    "types",
    [
        only("hr/*"),
        only("hr", may_be_empty=True),
        only("*hr/*.md"),  # which goes on matching another folder
    ],
)
async def test_a_renamed_folder_is_withheld_until_its_rule_follows(library, write, tmp_path, types):
    docs = tmp_path / "docs"
    write("docs/faq.md", "Text"), write("docs/hr/pay.md", "Text"), write("docs/hr/eu/a.md", "Text")
    if "*hr/*.md" in types["team"]["paths"]:
        write("docs/asia/hr/pay.md", "Text")

    def open_to_all(opened):
        return {id for id, readers in readers_of(opened).items() if readers is None}

    opened = await library(docs, types=types)
    (docs / "hr").rename(docs / "people")
    await opened.folders.sync()
    write("docs/people/new/bonus.md", "Text"), write("docs/guides/start.md", "Text")
    await opened.folders.sync()
    assert open_to_all(opened) == {"faq.md", "guides/start.md"}

    (docs / "people").rename(docs / "crew")
    opened = await library(docs, types=types)
    assert open_to_all(opened) == {"faq.md", "guides/start.md"}
    assert "types.team" in (await library(docs, types=types)).sources.skipped["crew/pay.md"]

    opened = await library(docs, types=only("crew"))
    assert readers_of(opened)["crew/new/bonus.md"] == ("team",) and not opened.sources.skipped


async def test_a_rename_is_undone_and_a_page_published_by_moving_it(library, write, tmp_path):
    docs = tmp_path / "docs"
    write("docs/plan.md", "Plan"), write("docs/hr/pay.md", "Pay"), write("docs/hr/eu/a.md", "Text")
    opened = await library(docs, types=only("hr/*", "plan.md"))

    async def after_moving(old, new):
        (docs / old).rename(docs / new)
        await opened.folders.sync()
        return readers_of(opened).get(new, "withheld")

    assert await after_moving("plan.md", "plan-2.md") == "withheld"
    assert await after_moving("plan-2.md", "plan.md") == ("team",)
    await after_moving("hr/eu", "eu")
    assert readers_of(opened)["eu/a.md"] is None and not opened.sources.skipped


@pytest.mark.parametrize("leave", [Path.rename, shutil.copytree])
@pytest.mark.parametrize("restarts", [False, True])
async def test_a_restricted_folders_twin_is_withheld(library, write, tmp_path, leave, restarts):
    docs = tmp_path / "docs"
    types = only("hr/*") | {"red": {"paths": ["red/*"], "tenants": ["red"], "may_be_empty": True}}
    write("docs/faq.md", "Open"), write("docs/hr/faq.md", "Open"), write("docs/hr/pay.md", "Old")
    write("docs/hr/blank.md", "")
    opened = await library(docs, types=types)
    leave(docs / "hr", docs / "hr.old")
    write("docs/hr/pay.md", "New"), write("docs/red/pay.md", "Old"), write("docs/news/a.md", "")
    if restarts:
        opened = await library(docs, types=types)
    await opened.folders.sync()
    assert opened.sources.skipped.keys() == {"hr.old/pay.md"}
    assert "hr.old/pay.md" not in opened.texts() and readers_of(opened)["red/pay.md"] == ("red",)

    (docs / "hr.old/pay.md").rename(docs / "pay.md")
    await opened.folders.sync()
    assert readers_of(opened)["pay.md"] is None


async def test_a_folder_that_is_renamed_back_has_its_open_pages_again(library, write, tmp_path):
    docs = tmp_path / "docs"
    write("docs/team/open.md", "Open"), write("docs/team/secret/a.md", "Secret")
    opened = await library(docs, types=only("team/secret/*"))
    before = readers_of(opened)
    for old, new, readers in (("team", "teams", {}), ("teams", "team", before)):
        (docs / old).rename(docs / new)
        await opened.folders.sync()
        assert readers_of(opened) == readers


async def test_a_type_that_leaves_the_settings_opens_nothing(library):
    await put(await library(types=only()), "a.md", "Text", type="team")
    assert readers_of(await library(types={"crew": {"tenants": ["team"]}})) == {"a.md": ()}


async def test_an_edit_keeps_all_that_it_does_not_name(library, folders):
    opened = await library(*folders, types=only("team/*") | {"red": {"tenants": ["red"]}})
    fields = {"title": "Terms", "url": "https://example.com/t", "version": "2", "collection": "law"}
    first = await put(opened, "a.md", "# Terms\n\nOld", tenants=["red"], **fields)
    assert await put(opened, "a.md", "# Conditions\n\nNew") == first
    cleared = await put(opened, "a.md", "# Rules\n\nNew", tenants=["*"], title="", url="")
    assert (cleared.tenants, cleared.title, cleared.url) == (None, "Rules", None)
    assert (await put(opened, "a.md", "# Laws\n\nNew")).title == "Laws"

    assert (await put(opened, "pay.md", "A file's new text")).tenants == ("team",)
    for front_matter in ("type: red", "tenants: [red]"):
        await put(opened, front_matter, f"---\n{front_matter}\n---\nOld")
        assert (await put(opened, front_matter, "New")).tenants == ("red",)


async def test_the_readers_that_a_put_gives_a_file_outlast_its_edits(library, folders, write):
    opened = await library(*folders)
    await put(opened, "faq.md", "Edited", tenants=["team"], collection="team")
    for text in ("Edited on disk", "And again"):
        write("kb/open/faq.md", text)
        await opened.folders.sync()
        document = opened.corpus.documents["faq.md"]
        assert (document.tenants, document.collection) == (("team",), "team")
        assert text in opened.texts()["faq.md"]

    await put(opened, "faq.md", "For all", tenants=["*"])
    write("kb/open/faq.md", "Edited once more")
    await opened.folders.sync()
    assert readers_of(opened)["faq.md"] is None


@pytest.mark.parametrize("source", ["sent archive", "archive on disk", "table"])
@pytest.mark.parametrize("is_deleted", [False, True])
async def test_the_readers_that_a_put_gives_outlast_any_source(
    library, tmp_path, source, is_deleted
):
    (docs := tmp_path / "docs").mkdir()
    settings = {"tables": PRODUCTS, "types": {"news": {}}}
    opened = await library(docs, **settings)
    id = "products/K1" if source == "table" else "all.zip/a.md"

    async def update(edition):
        archive = zipped({"a.md": "Text", "b.md": f"Edition {edition}"})
        if source == "table":
            await send(opened, change("u", product(), lsn=edition))
        elif source == "sent archive":
            await editing_of(opened).put("all.zip", Upload(read(archive, "all.zip"), {}))
        else:
            (docs / "all.zip").write_bytes(archive)
            await opened.folders.sync()

    def access():
        [chunk] = opened.corpus.chunks_of(id)
        return chunk.document.tenants, chunk.document.collection, chunk.document.type

    await update(1)
    await put(opened, id, "Edited")
    await put(opened, id, "Edited", tenants=["team"], collection="pay", type="news")
    if is_deleted:
        await editing_of(opened).delete(id)
    await update(2)
    assert opened.texts()[id] != "Edited" and access() == (("team",), "pay", "news")
    opened = await library(docs, **settings)
    assert access() == (("team",), "pay", "news")

    await put(opened, id, opened.texts()[id], tenants=["*"])
    assert access()[0] is None
    await update(3)
    assert access()[0] is None


async def test_a_sent_page_keeps_its_readers_until_it_is_deleted(library, folders, write):
    opened = await library(*folders)
    for id in ("kept.md", "deleted.md"):
        await put(opened, id, "Sent", tenants=["team"])
    await editing_of(opened).delete("deleted.md")
    write("kb/open/kept.md", "On disk"), write("kb/open/deleted.md", "On disk")
    await opened.folders.sync()
    assert (readers_of(opened)["kept.md"], readers_of(opened)["deleted.md"]) == (("team",), None)


async def test_a_put_over_a_file_goes_when_that_is_deleted_or_excluded(library, folders):
    opened = await library(*folders)
    for id in ("pay.md", "hr/leave.md", "sent.md"):
        await put(opened, id, "Edited")
    Path("kb/team/pay.md").unlink()
    opened = await library(*folders, exclude=["hr"])
    assert sorted(opened.texts()) == ["faq.md", "sent.md", "team/faq.md"]


async def test_a_put_over_a_file_does_not_keep_it_in_its_old_collection(library, folders):
    opened = await library(*folders)
    await put(opened, "pay.md", "Edited")
    Path("kb/team/pay.md").rename("kb/open/pay.md")
    await opened.folders.sync()
    assert opened.corpus.documents["pay.md"].collection == "open"


async def test_a_files_rules_hold_for_whatever_replaces_it(library, folders):
    await put(await library(*folders), "pay.md", "Sent before there was a rule")
    opened = await library(*folders, types=only("kb/team/*"))
    assert opened.texts()["pay.md"] == "Sent before there was a rule"
    assert opened.corpus.chunks_of("pay.md")[0].document.tenants == ("team",)
    await editing_of(opened).delete("pay.md")
    assert (await put(opened, "pay.md", "Sent anew")).tenants == ("team",)


@pytest.mark.parametrize("name", ["a.txt", "a.html", "a.rst"])
async def test_front_matter_in_another_format_opens_nothing(library, write, tmp_path, name):
    write(f"docs/{name}", "---\ntitle: Pay\ntenants: [red]\n---\n\n<p>Text</p>")
    assert None not in readers_of(await library(tmp_path / "docs")).values()


async def test_the_fields_above_a_restructured_page_are_its_front_matter(library, write, tmp_path):
    write("docs/a.rst", ".. A comment\n\n:orphan:\n:Tenants: red, blue\n\nPay\n===\n\nText")
    write("docs/b.rst", ":private: true\n\nPay\n===\n\nText")
    write("docs/c.rst", "Fields\n======\n\n:tenants: A list of names.")
    assert readers_of(await library(tmp_path / "docs")) == {"a.rst": ("blue", "red"), "c.rst": None}


async def test_an_edit_cannot_undo_a_restriction_that_overtook_it(library):
    opened = await library()
    late = editing_of(opened)._revision("a.md", Upload(read_markdown("New"), {}), None, {})
    await put(opened, "a.md", "Old", tenants=["red"])
    with pytest.raises(Conflict):
        await opened.knowledge.revise([late])


def test_a_tenants_page_is_found_again_and_read_back(rag):
    server = rag()

    def save(tenant, text):
        return server.call("PUT", f"/cag/documents/faq.md?for={tenant}", {"text": text})["id"]

    assert (save("red", "Red's"), save("blue", "Blue's")) == ("faq.md", "blue/faq.md")
    server.call("DELETE", "/cag/documents/faq.md")
    typed = "# FAQ\n\n<!-- ask Kim -->\nBlue's *new* page"
    assert save("blue", typed) == "blue/faq.md"
    page = server.call("GET", "/cag/documents/faq.md?for=blue&text=true")
    assert (page["text"], page["text_is_whole"], page["tenants"]) == (typed, True, ["blue"])
    assert server.call("GET", "/cag/documents/shipping.md?text=true")["text"].startswith("# Ship")


@pytest.mark.parametrize(
    "name, content, is_credentials",
    [
        ("sa.json", {"private_key": f"-----BEGIN PRIVATE KEY-----\n{'Qk' * 32}\n"}, True),
        ("app.json", {"installed": {"client_id": "7", "client_secret": "h7Gq-2mZp0"}}, True),
        ("app.json", {"Credentials": {"SecretAccessKey": "k3J/9dPq+Lw2"}}, True),
        ("app.json", {"database": "postgresql://app:t0p-s3cret@db/shop"}, True),
        ("credentials.json", {"user": "kim", "password": "marmalade"}, True),
        ("users.csv", "User name,Password\nkim,Tr0ub4dor\nlee,c0rrect!", True),
        ("env.txt", "# production\nHOST=db\nMAIL_API_KEY=q81Zr77bTk", True),
        ("prod.json", {"values": [{"key": "api_key", "value": "q81Zr77bTk"}]}, True),
        ("settings.csv", "Setting,Value\nhost,db\npassword,q81Zr77bTk", True),
        ("mail.md", f"> -----BEGIN RSA PRIVATE KEY-----\n> {'Qk' * 32}\n", True),
        ("tls.md", "Paste it:\n\n> -----BEGIN PRIVATE KEY-----\n> ...\n> -----END", False),
        ("bots.json", {"deploy": "ghp_" + "a1B2c3" * 6}, True),
        ("skus.csv", "Item,Code\nSkis,sk-alpine-2027-long-model-name-xl", False),
        ("faq.json", {"question": "Forgot it?", "password": "Choose Reset in the app"}, False),
        ("de.json", {"password": "Passwort", "max_tokens": 100000}, False),
        ("example.json", {"api_key": "<your key>", "token": "${TOKEN_2}"}, False),
        ("api.json", {"openapi": "3.1.0", "example": {"password": "secret123"}}, False),
        ("wifi.md", "Our guests' network is free.\n\nPassword: harbour2031", False),
        ("setup.md", "# Set up\n\n```\nAPI_KEY=abc123def\n```", False),
    ],
)
def test_a_file_of_credentials_is_told_from_a_page_about_them(name, content, is_credentials):
    text = content if isinstance(content, str) else json.dumps(content)
    assert holds_credentials(name, read(text.encode(), name).markdown) == is_credentials


async def test_excluded_files_and_credentials_are_named_and_not_indexed(library, folders, write):
    write("kb/open/keys.json", '{"api_key": "zq81-Lm02-77Ta"}')
    members = {"a.md": "Text", "old/b.md": "Text", "c.json": '{"token": "zq81-Lm02"}'}
    Path("kb/open/all.zip").write_bytes(zipped(members))
    await library(*folders)
    opened = await library(*folders, exclude=["kb/team/hr", "team/faq.md", "*/old/*"])
    assert set(readers_of(opened)) == {"faq.md", "pay.md", "all.zip", "all.zip/a.md"}
    assert {"keys.json", "hr/leave.md", "all.zip/old/b.md"} <= opened.sources.skipped.keys()


async def test_a_folder_gives_its_pages_their_addresses(library, folders, write):
    write("kb/open/moved.md", "---\nurl: https://example.org/new\n---\nText")
    opened = await library(*folders, urls={"kb/open": "https://example.com/{page}/"})
    urls = {id: each.url for id, each in opened.corpus.documents.items() if each.url}
    assert urls == {"faq.md": "https://example.com/faq/", "moved.md": "https://example.org/new"}
    with pytest.raises(StartError, match="urls: help is not"):
        Settings.from_args({"knowledge": {"urls": {"help": "https://example.com"}}})


@pytest.mark.parametrize(
    "template, name, address",
    [
        ("/{page}/", "index.md", "/"),
        ("/{page}", "tents/README.md", "/tents"),
        ("/{page}.html", "tents/index.rst", "/tents/index.html"),
        ("/{page}/", "files/price list.pdf", "/files/price%20list.pdf"),
        ("/tree", "a#b.md", "/tree/a%23b.md"),
    ],
)
def test_addresses_follow_the_sites_layout(template, name, address):
    site = "https://example.com/help"
    assert public_address(site + template, name) == site + address

import sys
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from cag_serve.cli import app
from cag_serve.core.errors import StartError
from cag_serve.knowledge.base import REFUSED
from cag_serve.knowledge.files import SourceFiles
from cag_serve.settings import Settings

TABLES = {"products": {"id": "{id}"}}
KAFKA = {"brokers": "127.0.0.1:9092", "topics": ["products"], "group": "cag"}


@pytest.mark.parametrize(
    ("module", "extra", "knowledge"),
    [
        ("boto3", "s3", {"sources": ["s3://bucket/docs"]}),
        ("confluent_kafka", "kafka", {"tables": TABLES, "kafka": KAFKA}),
    ],
)
async def test_a_missing_extra_stops_the_start(library, monkeypatch, module, extra, knowledge):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(StartError, match=rf"pip install '\.\[{extra}\]'"):
        await library(**knowledge)


@pytest.mark.parametrize(
    "knowledge",
    [
        {"sources": ["ftp://ann:hunter2@site.test/"]},
        {"sources": ["https://ann:hunter2/"]},
        {"sources": ["s3://ann:hunter2@bucket/docs"]},
        {"sources": ["https://site.test/?key=hunter2", "https://site.test/"]},
        {"webhook_secret_env": "SHORT_SECRET"},
        {"kafka": KAFKA},
        {"tables": TABLES, "kafka": KAFKA | {"options_env": {"sasl.password": "NOT_SET"}}},
        {"tables": {"products": {"id": "{id}", "columns": {"price": "decimal"}}}},
    ],
)
def test_a_bad_setting_is_named_without_its_secret(monkeypatch, knowledge):
    monkeypatch.setenv("SHORT_SECRET", "hunter22")
    with pytest.raises(StartError, match="knowledge") as refusal:
        Settings.from_args({"knowledge": knowledge})
    assert "hunter2" not in str(refusal.value)


async def test_a_file_that_cannot_be_stored_costs_only_itself(library, write, monkeypatch):
    opened = await library(write("docs/b.md", "old").parent)
    read = SourceFiles.read

    def with_an_unstorable_title(files, id, *rest):
        revision = read(files, id, *rest)
        if id != "b.md":
            return revision
        return replace(revision, document=replace(revision.document, title="\ud83d"))

    monkeypatch.setattr(SourceFiles, "read", with_an_unstorable_title)
    for name in "abc":
        write(f"docs/{name}.md", name)
    await opened.folders.sync()
    assert opened.texts() == {"a.md": "a", "c.md": "c"}
    assert opened.sources.skipped == {"b.md": REFUSED}


def test_the_command_line_keeps_a_url_whole(monkeypatch):
    configs = []
    monkeypatch.setattr("cag_serve.commands.run.run", configs.append)
    CliRunner().invoke(app, ["run", "--docs", "https://site.test/help/", "--docs", "docs"])
    knowledge = Settings.from_args(configs[0]["applications"][0]["args"]).knowledge
    assert [address.name for address in knowledge.addresses] == ["https://site.test/help/"]
    assert knowledge.paths == [Path("docs")]

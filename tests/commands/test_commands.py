import json
from pathlib import Path

import pytest

from cag_serve.cli import settings_from
from cag_serve.commands.logs import Row, read_log
from cag_serve.core.errors import StartError
from cag_serve.settings import Settings
from cag_serve.training import BASE_MODELS
from cag_serve.training import rows as training_rows
from tests.harness import ROOT, command, last_message, until

ROWS = [Row("Where is my card, please?", "In the post."), Row("Café hours?", "9 to 5")]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.mark.parametrize(
    "name, content",
    [
        (
            "a.jsonl",
            '{"question": "Where is my card, please?", "answer": "In the post."}\n\n{"Text": "Café hours?", "response": "9 to 5"}',
        ),
        (
            "a.json",
            json.dumps(
                [
                    {"messages": r.messages + [{"role": "assistant", "content": r.answer}]}
                    for r in ROWS
                ],
                indent=1,
            ),
        ),
        (
            "a.csv",
            'question,answer\n"Where is my card, please?",In the post.\nCafé hours?,9 to 5\n',
        ),
        (
            "a.CSV",
            "Export of May;\r\n;\r\n Query ;ANSWER\r\nWhere is my card, please?;In the post.\r\n;\r\nCafé hours?;9 to 5",
        ),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_logs_as_people_export_them(tmp_path, name, content, encoding):
    (tmp_path / name).write_bytes(content.encode(encoding))
    assert read_log(tmp_path / name) == ROWS


@pytest.mark.parametrize(
    "reader, name, content",
    [
        (read_log, "a.jsonl", '{"question": "a"}\n{"question": '),
        (read_log, "a.jsonl", '{"question": "a"}\n{"other": 1}'),
        (read_log, "a.csv", "question,answer\na, b,c"),
        (training_rows.from_file, "a.jsonl", '{"question": "a", "answer": "b"}\n{"question": "a"}'),
        (training_rows.from_file, "a.csv", "question,answer,label\na,b,maybe"),
    ],
)
def test_a_bad_row_is_named_by_its_line(tmp_path, reader, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(StartError, match="line 2"):
        reader(tmp_path / name)


@pytest.mark.parametrize(
    "config",
    sorted(set((ROOT / "configs").glob("*.yaml")) - {ROOT / "configs" / "alerts.yaml"}),
    ids=lambda p: p.name,
)
def test_the_shipped_configs_are_valid(config):
    assert settings_from(config).knowledge.sources == [Path("docs")]


def test_the_docs_name_every_setting():
    schema, page = Settings.model_json_schema(), (ROOT / "docs" / "settings.md").read_text()
    sections = [schema, *schema["$defs"].values()]
    names = {name for section in sections for name in section.get("properties", ())}
    assert {name for name in names if name not in page} == set()


def test_ask(rag):
    answered = command("ask", "How long does a refund take?", "--url", rag().url)
    assert "14 days" in answered.stdout and "[1] Refunds (billing/refunds.md)" in answered.stdout


def test_warm_from_a_log_from_pairs_and_from_documents(rag, upstream, tmp_path):
    server = rag()
    (tmp_path / "log.txt").write_text("How long does a refund take?\n" * 2)
    assert "1 stored" in command("warm", tmp_path / "log.txt", "--url", server.url).stdout
    pairs = write_lines(
        tmp_path / "faq.jsonl", [{"question": "Who are you?", "answer": "The help desk."}]
    )
    assert "1 pinned" in command("warm", pairs, "--pin", "--url", server.url).stdout
    upstream.answer = lambda body: (
        "How are parcels shipped?" if "stop" in body else upstream.quote(body)
    )
    assert "1 stored" in command("warm", "--documents", 1, "--url", server.url).stdout
    questions = ("How long does a refund take?", "Who are you?", "How are parcels shipped?")
    assert [server.ask(question).cache for question in questions] == ["exact"] * 3


def test_warm_for_a_key_that_is_held_to_collections(rag, tmp_path):
    server = rag()
    key = server.call("POST", "/cag/keys", {"tenant": "default", "collections": ["docs"]})["key"]
    pairs = write_lines(tmp_path / "faq.jsonl", [{"question": "Who are you?", "answer": "A bot."}])
    pinning = ("warm", pairs, "--pin", "--url", server.url, "--system", "Be brief.", "--wide")
    assert "collection 'doc'" in command(*pinning, "--collection", "doc").stderr
    assert "1 pinned" in command(*pinning, "--collection", "docs").stdout
    assert server.ask("Who are you?", key=key).text == "A bot."
    assert server.ask("Who are you?").text != "A bot."

    (tmp_path / "log.txt").write_text("How long does a refund take?")
    command("warm", tmp_path / "log.txt", "--url", server.url, "--collection", "docs")
    assert server.ask("How long does a refund take?", key=key).cache == "exact"


def test_replay_counts_hits_and_wrong_hits(tmp_path):
    log = [
        ("How do I close my account?", "a"),
        ("How can I close my account?", "a"),
        ("How do I close my account?", "b"),
        ("Is tea sold?", "c"),
    ]
    path = write_lines(
        tmp_path / "log.jsonl", [{"text": text, "label": label} for text, label in log]
    )
    tally = json.loads(command("replay", path, "--json", "--plot", tmp_path / "p.png").stdout)[
        "budgets"
    ]["0.01"]
    assert tally == {
        "requests": 4,
        "exact": 1,
        "semantic": 1,
        "wrong_exact": 1,
        "wrong_semantic": 0,
        "generations": 2,
        "checked": 1,
        "checks": 1,
    }
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_failures_name_their_cause(server, tmp_path):
    for arguments, cause in (
        (["run", "--docs", tmp_path / "absent", "--port", 1], "does not exist"),
        (["run", "--port", server.port], "in use"),
        (["run", "--host", "0.0.0.0"], "auth.keys"),
        (["replay", tmp_path / "absent.csv"], "cannot read"),
    ):
        failed = command(*arguments)
        assert (
            failed.returncode == 1 and cause in failed.stderr and "Traceback" not in failed.stderr
        )


def first_layer_of(name, folder):
    """The whole model takes a minute of processor time."""
    from transformers import AutoModel, AutoTokenizer

    AutoModel.from_pretrained(name, n_layers=1).save_pretrained(folder)
    AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    return folder


def test_a_verifier_is_trained_from_the_cache_and_taken_up_without_losing_it(
    server, upstream, tmp_path
):
    things = "kettle toaster blender lamp sofa clock mirror heater camera guitar".split()
    forms = [
        "Price of a {}?",
        "Is a {} dear?",
        "I want to buy a {}",
        "Quote me for a {}",
        "Any deal on a {}?",
        "Do you stock a {}?",
    ]
    upstream.answer = lambda body: next(
        f"A {t} costs {n} euros." for n, t in enumerate(things, 2) if t in last_message(body)
    )
    for question in (form.format(thing) for thing in things for form in forms):
        server.ask(question, control="no-cache")
    server.settle(), server.call("GET", "/cag/stats")
    out = tmp_path / "data" / "verifier"
    options = ["--from-cache", tmp_path / "data", "--out", out, "--epochs", 1]
    options += ["--base", first_layer_of(BASE_MODELS["english"], tmp_path / "base")]
    with_a_short_epoch = (
        "import runpy; from cag_serve.training import pairs; pairs.MIN_PAIRS = 100;"
        f"runpy.run_path({str(ROOT / 'scripts' / 'train_verifier.py')!r}, run_name='__main__')"
    )
    trained = command(*options, program=["-c", with_a_short_epoch])
    assert "verifier in use" in trained.stdout, trained.stderr
    report = json.loads((out / "report.json").read_text())
    assert ("worse" in trained.stdout) != report["better"] and report["held_out"] >= 8
    until(lambda: server.call("GET", "/cag/stats")["verifier"].startswith("verifier@"))
    assert server.ask("Price of a lamp?").cache == "exact"

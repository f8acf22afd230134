import json

import pytest
import yaml
from typer.testing import CliRunner

from cag_serve.cli import app
from cag_serve.commands.evaluation.comparison import compare
from cag_serve.commands.evaluation.results import Grade, Graded, Money, Run
from cag_serve.commands.evaluation.running import grader_for, waves
from cag_serve.commands.run import config_for
from cag_serve.core.errors import StartError
from cag_serve.settings.model import ModelSettings
from tests.harness import Upstream, last_message, scripted

REFUND = "How long does a refund take?"
PARCELS = "How are parcels shipped? <script>"


def cag_serve(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def evaluate(upstream, docs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.txt").write_text("\n".join([REFUND, PARCELS, REFUND]))
    args = scripted(upstream, checker=False, knowledge={"sources": [str(docs)]})
    (tmp_path / "cag.yaml").write_text(yaml.safe_dump(config_for(args | {"data_dir": "store"})))
    upstream.answer = lambda body: (
        "It takes 14 days." if REFUND in last_message(body) else "They are shipped by rail."
    )
    return lambda *options: cag_serve("eval", "log.txt", "--config", "cag.yaml", *options)


def test_a_run_is_graded_reported_and_compared(evaluate, upstream, tmp_path):
    upstream.check = lambda case: "Y"
    assert evaluate().exit_code == 0
    first = json.loads((tmp_path / "eval-1.json").read_text())
    assert (first["grades"]["good"], first["cache"]["exact"]["replies"]) == (3, 1)
    assert first["money"]["saved"] > 0 and first["money"]["grading"] > 0
    assert any("within 14 days of the return" in json.dumps(case) for case in upstream.checks)
    assert not (tmp_path / "store").exists()

    with Upstream() as grader:
        grader.check = lambda case: "N" if case["question"] == PARCELS else "Y"
        worse = evaluate("--against", "eval-1", "--grader-url", grader.url)
    assert worse.exit_code == 3 and "wrong: 1 new, 0 mended: a regression" in worse.stdout
    worst = json.loads((tmp_path / "eval-2.json").read_text())["replies"][0]
    assert (worst["question"], worst["grade"]) == (PARCELS, "wrong")
    page = (tmp_path / "eval-2.html").read_text()
    assert "shipped? &lt;script&gt;" in page and "<script>" not in page


def test_a_snapshot_brings_a_tenants_uploads(evaluate, upstream, server, tmp_path):
    page = {"text": "Parcels are shipped by airship.", "tenants": ["acme"]}
    server.call("PUT", "/cag/documents/air.md", page)
    cag_serve("export", "backup", "--data-dir", tmp_path / "data")
    upstream.check = lambda case: "Y"
    done = evaluate("--snapshot", "backup", "--tenant", "acme", "--json")
    assert "air.md" in json.loads(done.stdout)["replies"][1]["sources"]


def test_a_grader_without_verdicts_stops_the_run(evaluate):
    with pytest.raises(StartError, match="gave no verdict"):
        evaluate()


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--out", "old"], "old.json exists"),
        (["--against", "old"], "not a report"),
        (["--against", "absent"], "cannot read"),
    ],
)
def test_a_bad_option_is_refused_before_any_call(evaluate, upstream, tmp_path, options, cause):
    (tmp_path / "old.json").write_text("{}")
    with pytest.raises(StartError, match=cause):
        evaluate(*options)
    assert upstream.purposes == []


def test_another_server_is_not_sent_the_main_models_key():
    main = ModelSettings(base_url="http://127.0.0.1:1", name="a", api_key_env="KEY", timeout=900)
    other = grader_for(main, {"base_url": "http://127.0.0.1:2"})
    assert (other.api_key_env, other.timeout) == (None, 900)
    assert grader_for(main, {"name": "b"}).api_key_env == "KEY"


def test_waves_start_small_and_cover_the_log():
    found = list(waves(500, 24))
    assert [place for wave in found for place in wave] == list(range(500))
    assert (len(found[0]), max(map(len, found))) == (3, 24)


@pytest.mark.parametrize(
    "letter, answered, grade",
    [
        ("P", True, "incomplete"),
        ("Y", False, "fairly declined"),
        ("N", False, "needlessly declined"),
    ],
)
def test_a_letter_means_another_grade_for_a_decline(letter, answered, grade):
    assert Grade.of(letter, answered) == grade


def run_of(grades, reply="{}"):
    replies = [
        Graded(number=n, question=f"Question {n}", reply=reply.format(n), grade=grade)
        for n, grade in enumerate(grades + ["good"] * (400 - len(grades)))
    ]
    money = Money(spent={}, saved=0, grading=0)
    return Run(log="log", model="a", grader="b", warnings=[], money=money, replies=replies)


@pytest.mark.parametrize(
    "before, after, is_regression",
    [
        (["wrong"] * 5, ["good"] * 5 + ["wrong"] * 8, False),
        (["wrong"] * 5, ["good"] * 5 + ["wrong"] * 15, True),
        (["incomplete"] * 60, ["good"] * 60 + ["wrong"] * 4, True),
        ([], ["needlessly declined"] * 6, True),
        ([], ["ungraded"] * 6, False),
        (["failed"] * 30, [], False),
    ],
)
def test_only_a_loss_beyond_noise_is_a_regression(before, after, is_regression):
    assert compare(run_of(before), run_of(after), "before").regression == is_regression


def test_hits_on_one_answer_are_one_observation():
    assert not compare(run_of([], "Old"), run_of(["wrong"] * 6, "New"), "before").regression
    assert compare(run_of([], "Old"), run_of(["wrong"] * 30, "New"), "before").regression

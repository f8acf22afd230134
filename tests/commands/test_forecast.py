import asyncio

import pytest

from benchmarks.analysis import orders
from cag_serve.commands.forecast import Forecast, Range, forecast, usual_check_cost
from cag_serve.commands.logs import Row
from cag_serve.commands.options import StandIn
from cag_serve.commands.replay import embedder_for, replay
from cag_serve.settings import Settings
from tests.harness import command

REWORDINGS = ["How do I close my account?", "How can I close my account?"]


def predicted(rows, **args):
    settings = Settings.from_args(args)
    return forecast(rows, embedder_for(rows, settings), settings)


def test_questions_about_other_orders_are_not_promised_as_hits():
    log, settings = orders(80), Settings()
    replayed = asyncio.run(replay(log, settings, embedder_for(log, settings), StandIn.labels))
    low, high = predicted(log).hits
    assert low <= replayed.tally.hits <= high < 20


def test_the_range_follows_the_settings_and_the_system_prompt():
    rows = list(map(Row, REWORDINGS))
    assert predicted(rows).hits == (pytest.approx(0.6, abs=0.1), 1)
    assert predicted(rows, checker=False).hits == (0, 1)
    assert predicted(rows, cache={"semantic": False}).hits == (0, 0)
    assert predicted([row.under(f"Shop {n}") for n, row in enumerate(rows)]).hits == (0, 0)


def test_checks_are_priced_and_can_make_a_loss():
    assert Forecast(100, 0, Range(10, 50), checks=60, unread=0).saving(2, 0.5) == (-10, 70)
    cheap = Settings.from_args({"checker": {"prices": {"input": 0.015, "output": 0.06}}})
    assert usual_check_cost(cheap, 1) == pytest.approx(usual_check_cost(Settings(), 1) / 10)


def test_analyze_takes_a_column_and_never_writes_over_its_log(tmp_path):
    asked = [REWORDINGS[0], "", REWORDINGS[1], "Is tea sold?", REWORDINGS[0]]
    log = tmp_path / "log.csv"
    log.write_text("\n".join(["Nr;Frage", *(f"{n};{text}" for n, text in enumerate(asked))]))
    report = tmp_path / "reports" / "may.html"
    done = command("analyze", log, "--column", "Frage", "--out", report)
    assert "Exact repeats are 25.0%" in done.stdout, done.stderr
    assert "hit rate: 39% to 50%" in done.stdout and "cag-serve eval" in done.stdout
    assert "empty question: 1, from line 3" in done.stderr
    assert "Is tea sold?" in report.read_text()

    (tmp_path / "link.html").symlink_to(log)
    refused = command("analyze", log, "--column", "Frage", "--out", tmp_path / "link.html")
    assert "is read by this command" in refused.stderr and log.read_text().startswith("Nr;")

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from aiohttp import web

from cag_serve.core import tasks
from cag_serve.store import vectors
from tests.harness import until
from tests.steps import QUESTION, entries, pin, put

FEE = "What does a transfer cost?"


def health(server):
    return server.http("GET", "/health")[:2]


def test_health_names_work_that_keeps_failing_and_recovers_with_it(server, monkeypatch):
    monkeypatch.setattr(tasks, "PATIENCE", 0)

    class Unreadable(set):
        def __iter__(self):
            raise OSError("a user's text")

    assert health(server)[1]["status"] == "ok"
    server.service.table.stale = Unreadable()
    until(lambda: health(server)[0] == 503)
    error = health(server)[1]["error"]
    assert error["code"] == "task_failing"
    assert error["message"] == "Background work keeps failing: Refresher.run (OSError)."
    server.service.table.stale = set()
    until(lambda: health(server)[0] == 200)


def test_a_refresh_that_failed_is_tried_again(server, upstream, caplog):
    server.service.refresher.pause = 0
    upstream.answer = upstream.quote
    put(server, "fees", "A transfer costs 2 euros.")
    server.ask(FEE)
    upstream.answer = lambda body: web.Response(status=500)
    put(server, "fees", "A transfer costs 3 euros.")
    until(lambda: "A refresh failed" in caplog.text)
    upstream.answer = upstream.quote
    until(lambda: "3 euros" in str(entries(server)))
    assert server.ask(FEE).cache == "exact"


def test_an_index_rebuild_that_failed_is_tried_again(monkeypatch, caplog):
    points = np.eye(200, dtype=np.float32)
    index = vectors.VectorIndex()
    index.add(range(200), points)
    with monkeypatch.context() as broken:
        broken.setattr(vectors, "_empty", None)
        for item in range(150):
            index.remove(item)
        until(lambda: "could not be rebuilt" in caplog.text and not index._rebuilding)
    index.remove(150)
    until(lambda: index._faiss.ntotal == 49)
    assert index.search(points[199], 1) == [(199, 1)]


def test_a_request_that_cannot_be_stored_costs_only_itself(serve):
    server = serve()
    odd = [{"seed": 10**22}, {"metadata": {"user_id": 10**22}}, {"cag": {"namespace": "\0"}}]
    odd.append({"messages": [{"role": "user", "content": "Launch \ud83d \0"}]})
    for fields in odd:
        body = {"model": "cag", "messages": [{"role": "user", "content": FEE}]} | fields
        assert server.http("POST", "/v1/chat/completions", body)[0] in (200, 400)
    server.ask(QUESTION)
    assert health(server)[0] == 200
    server.stop()
    assert serve().ask(QUESTION).cache == "exact"


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE answers SET answer = '{\"choices\": 7}' WHERE id = ?",
        "UPDATE wordings SET vector = x'0102' WHERE id = ?",
    ],
    ids=["answer", "vector"],
)
def test_a_damaged_row_costs_only_itself(serve, damage):
    server = serve()
    server.ask(FEE)
    pin(server, QUESTION, "Call us.")
    server.stop()
    with closing(sqlite3.connect(server.settings.data_dir / "cag.db")) as database, database:
        [id] = database.execute("SELECT id FROM wordings ORDER BY created").fetchone()
        database.execute(damage, [id])
    server = serve()
    assert server.ask(QUESTION).text == "Call us."
    assert server.ask(FEE).text.startswith("The reference")

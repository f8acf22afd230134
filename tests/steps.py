"""What operators and end users do to a cache, and a model whose answers can be told apart."""

import itertools
from concurrent.futures import ThreadPoolExecutor

from tests.harness import last_message, until

TRUSTED = {"qualify": False}
QUESTION = "How do I reset my password?"
REWORDED = "How can I reset my password?"
REWORDED_AGAIN = "What is the way to reset my password?"
# Long enough for a check to cost less than a generation.
STEPS = "Open the settings page, choose the security tab, and follow the link there. " * 20


def agreeable(upstream):
    """The model gives each generation a number, and the checker passes any of those answers."""
    serial = itertools.count(1)
    upstream.answer = lambda body: f"{STEPS}This is edition {next(serial)}."
    upstream.check = lambda case: "".join(
        "Y" if "settings page" in answer else "N" for answer in case["answers"]
    )


def personalising(body):
    metadata = body.get("metadata") or {}
    user = body.get("user") or body.get("safety_identifier") or metadata.get("user_id")
    return f"For {user}: {last_message(body)}"


def pin(server, question, answer, tenant="default", **fields):
    request = {"model": "cag", "messages": [{"role": "user", "content": question}]} | fields
    body = {"tenant": tenant, "request": request, "answer": answer}
    return server.call("POST", "/cag/entries", body)["id"]


def correct(server, id, answer, **fields):
    return server.call("PUT", f"/cag/entries/{id}", {"answer": answer} | fields)


def flag(server, asked, **options):
    server.call("POST", "/cag/feedback", {"completion_id": asked.id, "correct": False}, **options)


def erase(server, user=None, tenant="default"):
    server.call("POST", "/cag/erase", {"tenant": tenant} | ({"user": user} if user else {}))


def review(server):
    return server.call("GET", "/cag/review")["data"]


def entries(server):
    return server.call("GET", "/cag/entries?limit=1000")["data"]


def put(server, id, text, **fields):
    server.call("PUT", f"/cag/documents/{id}", {"text": text} | fields)


def on_disk(server):
    """Every byte of the database, its journal and whatever else lies beside them."""
    files = (path for path in server.settings.data_dir.rglob("*") if path.is_file())
    return b"".join(path.read_bytes() for path in files)


def at_once(server, upstream, first, second):
    """Makes the second request while the model is still working on the first."""
    flights = server.service.flights

    def listeners():
        return sum(flight.listeners for flight in list(flights._flying.values()))

    upstream.open.clear()
    with ThreadPoolExecutor() as pool:
        try:
            asked = [pool.submit(first)]
            until(lambda: listeners() == 1)
            calls = len(upstream.calls)
            asked.append(pool.submit(second))
            until(lambda: listeners() == 2 or len(upstream.calls) > max(calls, 1))
        finally:
            upstream.open.set()
        return [each.result() for each in asked]

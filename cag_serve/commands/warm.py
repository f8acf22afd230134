"""Fills a running server's cache ahead of its users."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rich.progress import track

from cag_serve.commands.client import Client
from cag_serve.commands.logs import Row
from cag_serve.core.errors import StartError

REQUESTS_AT_ONCE = 4
DOCUMENTS_A_PAGE = 1000


def most_asked(rows: list[Row], limit: int) -> list[Row]:
    by_text = {repr(row.messages): row for row in rows}
    times_asked = Counter(repr(row.messages) for row in rows)
    return [by_text[text] for text, _ in times_asked.most_common(limit)]


def for_new_documents(client: Client, count: int, collections: list[str] | None) -> list[Row]:
    """Questions that the server's model writes for each document that no answer cites yet."""
    read = (d for d in _documents(client) if not collections or d["collection"] in collections)
    uncited = [document["id"] for document in read if not document["wordings"]]
    rows = []
    for id in track(uncited, "Writing questions"):
        written = client.call("/cag/questions", {"document": id, "count": count})
        rows += [Row(question) for question in written["questions"] if question]
    return rows


def _documents(client: Client) -> list[dict[str, Any]]:
    documents: list[dict[str, Any]] = []
    while True:
        page = client.call(f"/cag/documents?limit={DOCUMENTS_A_PAGE}&offset={len(documents)}")
        if not page["data"]:
            return documents
        documents += page["data"]


def warm(
    client: Client,
    rows: list[Row],
    system: str | None,
    collections: list[str] | None,
    pin: dict[str, Any] | None,
) -> None:
    """With `pin`, the terms of each pin, the rows' own answers are stored."""
    if pin and (bare := next((row for row in rows if not row.answer), None)):
        raise StartError(f"--pin needs an answer for {bare.question!r}; see --answer-column")

    if pin and collections:  # with a misspelt one, the pins would reach nobody
        known = {document["collection"] for document in _documents(client)}
        if unknown := sorted(set(collections) - known):
            raise StartError(f"no document is in the collection {unknown[0]!r}")

    options = {"read_only": True, "collections": collections or None}
    instructions = [{"role": "system", "content": system}] if system else []

    def send(row: Row) -> str:
        body = {"messages": instructions + row.messages, "cag": options}
        if pin:
            client.call("/cag/entries", pin | {"request": body, "answer": row.answer})
            return "pinned"
        cag = client.call("/v1/chat/completions", body)["cag"]
        if cag["cache"] in ("exact", "semantic"):
            return "already cached"
        return "stored" if cag["entry_id"] else "not storable"

    pool = ThreadPoolExecutor(REQUESTS_AT_ONCE)
    try:
        outcomes = Counter(track(pool.map(send, rows), "Warming", len(rows)))
    finally:
        pool.shutdown(cancel_futures=True)
    summary = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    print(summary or "Nothing to warm.")

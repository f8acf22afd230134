"""The rows that hold a tenant's, a user's or one request's text."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Table, func, select

from cag_serve.cache.scope import normalise
from cag_serve.core.ids import is_erased
from cag_serve.core.request import text_of
from cag_serve.entries.entry import ERASED, is_personal
from cag_serve.entries.review import UNSIGNED
from cag_serve.operating.excerpts import LONGEST_TURN, clipped
from cag_serve.store import schema
from cag_serve.store.schema import answers, requests, reviews, wordings

# Tables with a tenant and a user, and where a row of each keeps its question.
QUESTION_IN: dict[Table, Callable[[Row[Any]], str | None]] = {
    schema.labels: lambda row: row.question,
    schema.hits: lambda row: row.details["question"],
    schema.reviews: lambda row: row.details.get("question"),
    schema.plans: lambda row: row.details.get("question"),
    schema.replaced: lambda row: row.details["wording"]["question"],
}
PERSONAL = (wordings, requests, schema.edits, schema.dismissals, *QUESTION_IN)


def times_of(connection: Connection, tenant: str, user: str | None) -> list[float]:
    """When their first and their last row of each table were written."""
    times: list[float | None] = []
    for table in PERSONAL:
        ends = select(func.min(table.c.created), func.max(table.c.created))
        times += connection.execute(ends.where(*_theirs(table, tenant, user))).one()
    return [time for time in times if time is not None]


def delete_all_of(connection: Connection, tenant: str, user: str | None) -> None:
    ids = select(wordings.c.id).where(*_theirs(wordings, tenant, user))
    connection.execute(answers.delete().where(answers.c.id.in_(ids)))
    for table in PERSONAL:
        connection.execute(table.delete().where(*_theirs(table, tenant, user)))
    if user is None:
        connection.execute(schema.cutoffs.delete().where(schema.cutoffs.c.id == tenant))


def left_by(connection: Connection, request: Row[Any]) -> dict[Table, list[int]]:
    """The rows of its asker that hold its question."""
    found = {}
    for table, question_of in QUESTION_IN.items():
        theirs = table.c.tenant == request.tenant, table.c.user.is_not_distinct_from(request.user)
        rows = connection.execute(select(table).where(*theirs))
        found[table] = [r.id for r in rows if clipped(question_of(r) or "") == request.question]
    return found


def later_turns(connection: Connection, request: Row[Any]) -> dict[int, str]:
    """The scopes, by id, of its asker's requests that have its question in their history."""
    theirs = select(requests.c.id, requests.c.scope, requests.c.details).where(
        requests.c.tenant == request.tenant,
        requests.c.user.is_not_distinct_from(request.user),
        requests.c.created >= request.created,
    )
    quoted = _opening_of(request.question)

    def quotes(details: dict[str, Any]) -> bool:
        messages = details["request"]["body"]["messages"]
        said = [text_of(message) for message in messages if message["role"] == "user"]
        return quoted in map(_opening_of, said[:-1])

    return {row.id: row.scope for row in connection.execute(theirs) if quotes(row.details)}


def unquote_user(connection: Connection, tenant: str, user: str, questions: set[str]) -> None:
    """Other people's hits and review items quote the user's question, and the answer to it."""

    def is_theirs(details: dict[str, Any], quoted: str) -> bool:
        if "written_for_user" in details:
            return is_erased(details["written_for_user"], user)
        return quoted in questions  # an item of schema 0002

    _unquote_in_reviews(connection, tenant, is_theirs)
    quoting = requests.c.tenant == tenant, requests.c.written_for_user.contains(user)
    connection.execute(requests.update().where(*quoting).values(served=None, written_for_user=None))


def unquote_request(connection: Connection, request: Row[Any]) -> None:
    question = request.question
    _unquote_in_reviews(connection, request.tenant, lambda _, quoted: clipped(quoted) == question)
    hits = select(requests.c.id, requests.c.served).where(
        requests.c.tenant == request.tenant,
        requests.c.written_for_user.is_not_distinct_from(request.user),
        requests.c.served.is_not(None),
    )
    for hit in connection.execute(hits).all():
        if hit.served.get("written_for") == question:
            connection.execute(requests.update().where(requests.c.id == hit.id).values(served=None))


def with_unsigned_comments(connection: Connection, tenant: str) -> list[int]:
    """The review items that may hold any user's words."""
    items = connection.execute(select(reviews).where(reviews.c.tenant == tenant))
    return [item.id for item in items if item.details.get(UNSIGNED)]


def rewrite_the_file(connection: Connection) -> None:
    """SQLite zeroes a deleted row, but not the copies that it left when it moved that row."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("VACUUM")


def empty_the_journal(connection: Connection) -> bool:
    """False while a reader, such as an operator's search, still needs it."""
    if connection.dialect.name != "sqlite":
        return True
    return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy


def _opening_of(text: str) -> str:
    """As much as every excerpt of it keeps."""
    return " ".join(normalise(text).split())[: LONGEST_TURN // 4]


def _theirs(table: Table, tenant: str, user: str | None) -> list[ColumnElement[bool]]:
    return [table.c.tenant == tenant, *([table.c.user.contains(user)] if user else [])]


def _unquote_in_reviews(
    connection: Connection, tenant: str, is_theirs: Callable[[dict[str, Any], str], bool]
) -> None:
    for item in connection.execute(select(reviews).where(reviews.c.tenant == tenant)).all():
        details = item.details
        quoted = details.get("cached_question") or details["question"]
        if not is_theirs(details, quoted):
            continue
        details |= {"cached_question": ERASED, "written_for_user": None}
        if details["question"] == quoted and item.user is None:
            details["question"] = ERASED
        if details["kind"] != "unpinned" or is_personal(details.get("scope", "")):
            details |= {"answer": None, "diff": None}
        connection.execute(reviews.update().where(reviews.c.id == item.id).values(details=details))

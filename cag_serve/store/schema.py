"""The tables. A change here needs a migration in migrations/versions."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

Id = BigInteger().with_variant(Integer, "sqlite")
# Users' text is kept as JSON, because PostgreSQL's text type cannot hold a NUL.
UserText = JSON(none_as_null=True)


def _id(kind: Any = Id) -> Column[Any]:
    return Column("id", kind, primary_key=True, autoincrement=False)


def _origin() -> list[Column[Any]]:
    """Whose row it is and how old, for erasure and retention."""
    return [
        Column("tenant", Text, index=True),
        Column("user", Text),
        Column("created", Double, index=True),
    ]


head = Table("head", metadata, _id(), Column("position", BigInteger))
changes = Table(
    "changes",
    metadata,
    _id(),
    Column("replica", BigInteger),
    Column("created", Double),
    Column("topics", JSON),
)
replicas = Table(
    "replicas",
    metadata,
    _id(),
    Column("started", Double),
    Column("seen", Double),
    Column("position", BigInteger),
    Column("notes", JSON(none_as_null=True)),
)
claims = Table("claims", metadata, _id(), Column("sources", JSON), Column("seen", Double))
wordings = Table(
    "wordings",
    metadata,
    _id(),
    *_origin(),
    Column("entry", BigInteger),
    Column("scope", Text),
    Column("question", UserText),
    Column("status", Text),
    Column("answered", Boolean),
    Column("expires", Double),
    Column("deadline", Double),
    Column("used", Double),
    Column("hits", Integer),
    Column("cost", Double),
    Column("size", Integer),
    Column("maker", Text),
    Column("digest", BigInteger),
    Column("chunks", JSON(none_as_null=True)),
    Column("verdicts", JSON(none_as_null=True)),
    Column("passages", JSON(none_as_null=True)),
    Column("outline", Text),
    Column("passed", Boolean),
    Column("evidence", JSON(none_as_null=True)),
    Column("embedder", Text),
    Column("vector", LargeBinary),
)
answers = Table(
    "answers",
    metadata,
    _id(),
    Column("answer", JSON),
    Column("request", JSON(none_as_null=True)),
)
documents = Table(
    "documents",
    metadata,
    _id(Text),
    Column("origin", Text),
    Column("digest", Text),
    Column("position", JSON(none_as_null=True)),
    Column("details", JSON(none_as_null=True)),
    Column("readers", JSON(none_as_null=True)),  # that a PUT gave; they outlast a source's edits
)
chunks = Table(
    "chunks",
    metadata,
    _id(Text),
    Column("document", Text, index=True),
    Column("heading", UserText),
    Column("text", UserText),
    Column("page", Integer),
    Column("version", BigInteger),
    Column("embedder", Text),
    Column("vector", LargeBinary),
)
invalidations = Table(
    "invalidations",
    metadata,
    _id(),
    Column("created", Double),
    Column("version", BigInteger),
    Column("kind", Text),
    Column("value", UserText),
)
labels = Table(
    "labels",
    metadata,
    _id(),
    *_origin(),
    Column("kind", Text),
    Column("models", Text),
    Column("agreed", Boolean),
    Column("confidence", Double),
    Column("features", JSON),
    Column("wording", BigInteger),
    Column("candidate", BigInteger),
    Column("question", UserText),
)
cutoffs = Table("cutoffs", metadata, _id(Text), Column("budget", Double), Column("cutoff", Double))
hits = Table(
    "hits",
    metadata,
    _id(),
    *_origin(),
    Column("entry", BigInteger, index=True),
    Column("details", JSON),
)
requests = Table(
    "requests",
    metadata,
    _id(),
    *_origin(),
    Column("cache", Text),
    Column("scope", Text),
    Column("entry", BigInteger),
    Column("question", UserText),
    Column("served", UserText),  # apart from the details, since it may be another user's text
    Column("written_for_user", Text),
    Column("verdict", Boolean),  # of a spot check
    Column("details", JSON),
)
# An operator's changes, and the wordings that each took away, for as long as it can be undone.
edits = Table("edits", metadata, _id(), *_origin(), Column("details", JSON))
replaced = Table(
    "replaced",
    metadata,
    _id(),
    *_origin(),
    Column("edit", BigInteger, index=True),
    Column("vector", LargeBinary),
    Column("details", JSON),
)
reviews = Table(
    "reviews",
    metadata,
    _id(),
    *_origin(),
    Column("edit", BigInteger),  # that settled it; an undo queues it again
    Column("details", JSON),
)
erasures = Table(
    "erasures",
    metadata,
    _id(),
    *_origin(),
    Column("rows", JSON(none_as_null=True)),
    Column("done", Boolean),
)
dismissals = Table("dismissals", metadata, _id(Text), *_origin())  # of proposed fixes
plans = Table("plans", metadata, _id(), *_origin(), Column("details", JSON))
# One row for each object in cache.archive. With no details, its object is yet to be deleted.
archived = Table(
    "archived", metadata, _id(), *_origin(), Column("details", JSON(none_as_null=True))
)
keys = Table(
    "keys",
    metadata,
    _id(),
    Column("tenant", Text),
    Column("created", Double),
    Column("digest", Text),
    Column("ending", Text),
    Column("terms", JSON),
)
spending = Table(
    "spending",
    metadata,
    Column("day", BigInteger, primary_key=True, autoincrement=False),
    Column("account", Text, primary_key=True),
    Column("call", BigInteger, primary_key=True, autoincrement=False),
    Column("amount", Double),
)
counters = Table(
    "counters",
    metadata,
    Column("hour", BigInteger, primary_key=True, autoincrement=False),
    Column("name", Text, primary_key=True),
    Column("value", Double),
    Column("full_name", Text),  # of a counter whose name is too long for a key
)

"""A wording as a row of the database."""

import sys
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from cag_serve.core.reply import Grounding
from cag_serve.entries.entry import Entry, Passage, Verdicts, Wording

_CONVERTED = ("entry", "verdicts", "passages", "passed", "evidence")
_PLAIN = [f.name for f in fields(Wording) if f.name not in _CONVERTED]


def row_of(wording: Wording) -> dict[str, Any]:
    entry = wording.entry
    return {name: getattr(wording, name) for name in _PLAIN} | {
        "tenant": entry.tenant,
        "scope": entry.scope,
        "entry": entry.id,
        "verdicts": verdicts_as_json(wording),
        "passed": wording.passed,
        "evidence": wording.evidence and asdict(wording.evidence),
        "passages": [list(passage) for passage in wording.passages or ()] or None,
    }


def wording_of(row: Mapping[Any, Any], known: Entry | None = None) -> Wording:
    """`known` is the row's entry, if that is in memory already."""
    entry = known or Entry(row["entry"], sys.intern(row["tenant"]), sys.intern(row["scope"]))
    wording = Wording(entry=entry, **{name: row[name] for name in _PLAIN})
    wording.status = sys.intern(row["status"])  # type: ignore[assignment]
    wording.outline = row["outline"] and sys.intern(row["outline"])
    wording.verdicts = verdicts_of(row)
    wording.passages = row["passages"] and [Passage(*passage) for passage in row["passages"]]
    wording.passed = row.get("passed")  # older objects in the archive have neither
    wording.evidence = Grounding(**row["evidence"]) if row.get("evidence") else None
    return wording


def verdicts_as_json(wording: Wording) -> dict[str, bool | None] | None:
    return {str(id): serves for id, serves in (wording.verdicts or {}).items()} or None


def verdicts_of(row: Mapping[Any, Any]) -> Verdicts | None:
    return {int(id): serves for id, serves in row["verdicts"].items()} if row["verdicts"] else None

"""Reads a log of questions as people export it: JSON Lines, a JSON array, CSV or plain lines."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cag_serve.errors import StartError
from cag_serve.request import Message, text_of
from cag_serve.text.files import Unreadable, csv_rows, decode

QUESTION = ("question", "query", "text", "prompt", "utterance", "input", "message", "user_message")
ANSWER = ("answer", "answers", "response", "completion", "output", "reply")
LABEL = ("label", "intent", "category")

_ASIDE = re.compile(r"\A\s*(?:(?:```|//|# ).*\s*)+|^```\s*\Z", re.M)  # a comment or a code fence

Record = tuple[int, dict[str, Any]]  # with its line number


@dataclass(frozen=True, slots=True)
class Row:
    question: str
    answer: str | None = None
    label: str | None = None
    before: list[Message] = field(default_factory=list)
    fresh: bool = False  # it was asked with `no-cache`

    @property
    def messages(self) -> list[Message]:
        return [*self.before, {"role": "user", "content": self.question}]


def read_log(path: Path) -> list[Row]:
    rows = []
    for line, record in read_records(path):
        try:
            rows.append(_row(record))
        except (ValueError, LookupError, TypeError, AttributeError):
            expected = f"one of the fields {', '.join(QUESTION)} or messages"
            raise StartError(
                f"{path}, line {line}: no question; expected text in {expected}"
            ) from None
    if not rows:
        raise StartError(f"{path} holds no questions")
    return rows


def read_records(path: Path) -> list[Record]:
    try:
        text = _ASIDE.sub(lambda aside: "\n" * aside[0].count("\n"), decode(path.read_bytes()))
        if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(
            r"\s*(\{|\[\s*[{\"\]])", text
        ):
            return list(_from_json(text))
        return list(_from_table(text, named_csv=path.suffix.lower() in (".csv", ".tsv")))
    except OSError as error:
        raise StartError(f"cannot read {path}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise StartError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None
    except Unreadable as error:
        raise StartError(f"{path}: {error}") from None


def _from_json(text: str) -> Iterator[Record]:
    decoder, line, counted = json.JSONDecoder(), 1, 0
    # Values follow each other, on lines of their own or in one array.
    between = re.compile(r"[\s,\[\]]*" if text.lstrip().startswith("[") else r"\s*")
    position = 0
    while (position := between.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        value, position = decoder.raw_decode(text, position)
        yield (
            line,
            {_name(k): v for k, v in value.items()}
            if isinstance(value, dict)
            else {"question": value},
        )


def _from_table(text: str, named_csv: bool) -> Iterator[Record]:
    try:
        rows = csv_rows(text)
    except Unreadable:
        rows = []
    header = next(
        (i for i, (_, row) in enumerate(rows[:20]) if set(map(_name, row)) & set(QUESTION)), None
    )
    if header is not None:
        names = list(map(_name, rows[header][1]))
        for line, row in rows[header + 1 :]:
            if any(row[len(names) :]):
                raise Unreadable(
                    f"line {line} has more fields than the header; quote the commas in it"
                )
            if list(map(_name, row)) != names:
                yield line, dict(zip(names, row))
    elif named_csv and rows and all(len(row) > 1 for _, row in rows[-3:]):
        raise Unreadable(f"no column is named one of {', '.join(QUESTION)}")
    else:
        lines = enumerate(re.split(r"\r\n|\r|\n", text), 1)
        yield from ((number, {"question": line}) for number, line in lines if line.strip())


def _name(column: str) -> str:
    return re.sub(r"[\s-]+", "_", column.strip().lower())


def _first(record: dict[str, Any], names: tuple[str, ...]) -> Any:
    value = next((record[name] for name in names if record.get(name) not in (None, "", [])), None)
    return value[0] if isinstance(value, list) else value


def _row(record: dict[str, Any]) -> Row:
    answer, label, question = (
        _first(record, ANSWER),
        _first(record, LABEL),
        _first(record, QUESTION),
    )
    before = [
        {"role": "user", "content": turn} if isinstance(turn, str) else turn
        for turn in record.get("history") or []
    ]
    if messages := record.get("messages"):
        turn = max(i for i, message in enumerate(messages) if message["role"] == "user")
        before, question = messages[:turn], text_of(messages[turn])
        answer = answer or (text_of(messages[-1]) if turn < len(messages) - 1 else None)
    if not question.strip():
        raise ValueError
    answer, label = (None if value is None else str(value).strip() for value in (answer, label))
    return Row(question.strip(), answer, label, before)

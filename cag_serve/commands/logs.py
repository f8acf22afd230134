"""A log of questions, with their answers or labels if it has any."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cag_serve.commands.exports import plain_records
from cag_serve.core.errors import StartError
from cag_serve.core.request import Message, text_of
from cag_serve.text.columns import QUESTION, name_of, no_such_column, question_columns
from cag_serve.text.files import well_formed
from cag_serve.text.records import Record, naming_faults, read_records

log = logging.getLogger(__name__)

ANSWER = ("answer", "answers", "response", "completion", "output", "reply")
LABEL = ("label", "intent", "category", "topic")
WORKBOOKS = (".xlsx", ".xlsm")


@dataclass(frozen=True, slots=True)
class Row:
    """One question of a log."""

    question: str
    answer: str | None = None
    label: str | None = None
    before: list[Message] = field(default_factory=list)
    fresh: bool = False  # it was asked with `no-cache`

    @property
    def messages(self) -> list[Message]:
        return [*self.before, {"role": "user", "content": self.question}]

    @property
    def instructions(self) -> list[Message]:
        return [turn for turn in self.before if turn["role"] in ("system", "developer")]

    def under(self, system: str | None) -> "Row":
        """With this system prompt in place of its own."""
        if not system:
            return self
        turns = [turn for turn in self.before if turn not in self.instructions]
        return replace(self, before=[{"role": "system", "content": system}, *turns])


@dataclass(frozen=True, slots=True)
class Columns:
    """Those that the user has named."""

    question: str | None = None
    answer: str | None = None
    label: str | None = None


UNNAMED = Columns()


def read_log(path: Path, columns: Columns = UNNAMED) -> list[Row]:
    records = plain_records(_records(path, columns.question))
    fields = list(dict.fromkeys(name for _, record in records for name in record))
    with naming_faults(path):
        questions = _named(columns.question, fields) or question_columns(fields)
        answers = _named(columns.answer, fields) or ANSWER
        labels = _named(columns.label, fields) or LABEL
    if questions and not columns.question and questions[0] not in QUESTION:
        log.info("Reading the questions from the column %s", questions[0])
    has_turns = any(_turns(record.get("messages")) for _, record in records)
    # A column that held the turns has been emptied into `messages`.
    has_own_text = columns.question and any(_first(record, questions) for _, record in records)
    turns = ["messages"] if has_turns and not has_own_text else []
    rows = []
    empty = []
    for line, record in records:
        try:
            row = _row(record, [*questions, *turns], answers, labels)
        except (ValueError, LookupError, TypeError, AttributeError):
            expected = " or ".join(questions) or f"one of {', '.join(QUESTION)} or messages"
            raise StartError(
                f"{path}, line {line}: no question; expected text in {expected}."
                " --column names another field"
            ) from None
        if row.question:
            rows.append(row)
        else:
            empty.append(line)
    if not rows:
        raise StartError(f"{path} holds no questions")
    if empty:
        log.warning("Rows skipped for an empty question: %d, from line %d", len(empty), empty[0])
    return rows


def _records(path: Path, column: str | None) -> list[Record]:
    if path.suffix.lower() not in WORKBOOKS:
        return read_records(path, column)
    from cag_serve.commands.workbooks import workbook_records

    with naming_faults(path):
        return workbook_records(path.read_bytes(), column)


def _named(column: str | None, fields: list[str]) -> list[str]:
    if column and fields and name_of(column) not in fields:
        raise no_such_column([fields], column)
    return [name_of(column)] if column else []


def _first(record: dict[str, Any], names: Sequence[str]) -> Any:
    value = next((record[name] for name in names if record.get(name) not in (None, "", [])), None)
    return value[0] if isinstance(value, list) else value


def _row(
    record: dict[str, Any], questions: list[str], answers: Sequence[str], labels: Sequence[str]
) -> Row:
    """Its question is empty where its cell is."""
    if record.keys().isdisjoint(questions):
        raise LookupError
    question = _first(record, [name for name in questions if name != "messages"])
    answer = _first(record, answers)
    before = [
        {"role": "user", "content": turn} if isinstance(turn, str) else turn
        for turn in _turns(record.get("history"))
    ]
    if "messages" in questions and (messages := _turns(record.get("messages"))):
        asked = max(index for index, message in enumerate(messages) if message["role"] == "user")
        before = messages[:asked]
        question = text_of(messages[asked])
        was_answered = asked < len(messages) - 1
        if was_answered and not answer:
            answer = text_of(messages[-1])
    if isinstance(question, dict):
        raise TypeError
    return Row(_text(question) or "", _text(answer), _text(_first(record, labels)), before)


def _turns(value: Any) -> list[Any]:
    """A table's column of that name holds something else, such as their number."""
    return value if isinstance(value, list) else []


def _text(value: Any) -> str | None:
    return None if value is None else well_formed(str(value).strip())

"""The verifier's training rows: from a file, from a server's own records, or from its documents."""

from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from cag_serve.core.errors import StartError
from cag_serve.store.database import connect
from cag_serve.store.schema import answers, labels, wordings
from cag_serve.text.records import read_records

_FITS = ("1", "1.0", "true", "yes")
_DOES_NOT_FIT = ("0", "0.0", "false", "no")


@dataclass(frozen=True, slots=True)
class Example:
    question: str
    answer: str
    cached_question: str = ""
    fits: bool = True
    group: str = ""  # positives of one group share an answer, however it is worded

    @property
    def topic(self) -> str:
        return self.group or self.answer


def from_file(path: Path) -> list[Example]:
    examples = []
    for line, record in read_records(path):
        texts = {name: record.get(name) or "" for name in ("question", "answer", "cached_question")}
        for name, text in texts.items():
            if not isinstance(text, str) or not (text.strip() or name == "cached_question"):
                raise StartError(f"{path}, line {line}: `{name}` must be text, and not empty")
        label = record.get("label")
        word = "1" if label in (None, "") else str(label).strip().lower()
        fits = word in _FITS
        if not fits and word not in _DOES_NOT_FIT:
            raise StartError(f"{path}, line {line}: `label` is {label!r}; it must be 1 or 0")
        examples.append(Example(**{name: text.strip() for name, text in texts.items()}, fits=fits))
    return examples


def from_cache(database: str) -> list[Example]:
    """Every stored wording with its answer; and what models and people found. The oldest first."""
    stored = select(wordings.c.id, wordings.c.entry, wordings.c.question, wordings.c.created)
    stored = stored.add_columns(answers.c.answer).join(answers, answers.c.id == wordings.c.id)
    asked = select(labels).where(labels.c.agreed.is_not(None), labels.c.question.is_not(None))
    engine = connect(database)
    with engine.connect() as connection:
        rows = {row.id: row for row in connection.execute(stored.where(wordings.c.answered))}
        verdicts = connection.execute(asked).all()
    engine.dispose()
    timed = [
        (row.created, Example(row.question, row.answer["choices"][0], group=str(row.entry)))
        for row in rows.values()
    ]
    for verdict in verdicts:
        served = rows.get(verdict.candidate)
        fresh = rows.get(verdict.wording)
        since_merged = fresh and served and fresh.entry == served.entry and not verdict.agreed
        if served and not since_merged:
            cached = "" if served.question == verdict.question else served.question
            text = served.answer["choices"][0]
            example = Example(verdict.question, text, cached, verdict.agreed, str(served.entry))
            timed.append((verdict.created, example))
    examples = [example for _, example in sorted(timed, key=lambda pair: pair[0])]
    return list(dict.fromkeys(examples))

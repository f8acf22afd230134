"""Logs whose labels say which answers serve which questions."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from benchmarks.data import banking, lines, shuffled, write_documents
from cag_serve.text.words import search_terms


@dataclass
class Log:
    rows: list[dict]
    documents: Path | None = None

    def __post_init__(self):
        self.asked = {" ".join(row["question"].split()): row for row in self.rows}
        self.written = {}
        for row in self.rows:
            self.written.setdefault(row["answer"], []).append(row)

    def row_of(self, question):
        return self.asked[" ".join(question.split())]

    def serves(self, question, answer):
        asked = self.row_of(question)
        parts = [answer] if answer in self.written else answer.split("\n\n")  # of a partial hit
        return any(serves(asked, stored) for part in parts for stored in self.written.get(part, []))

    def shares_the_subject(self, question, answer):
        """As a lenient checker has it: they have a rarer word in common."""
        return not _terms(question).isdisjoint(_terms(answer))


def _terms(text):
    return {term for term in search_terms(text) if len(term) > 3}


def serves(asked, stored):
    """Could `stored`'s answer be sent, as it is, for `asked`'s question?"""
    if asked["question"] == stored["question"]:
        return True
    if "states" in asked:
        covered = bool(asked["needs"]) and set(asked["needs"]) <= set(stored["states"])
        texts = asked["question"].lower(), stored["question"].lower()
        return covered and (not stored["own"] or SequenceMatcher(None, *texts).ratio() >= 0.8)
    detail = (stored.get("detail") or "").lower()
    return asked["topic"] == stored["topic"] and detail in asked["question"].lower()


def helpdesk(data, name, log="log.jsonl", rows=None):
    folder = data / "helpdesk" / name
    return Log(lines(folder / log)[:rows], folder / "docs")


def bitext(data, fixed=False, part=slice(None)):
    rows = lines(data / "bitext.jsonl")[part]
    return Log(
        [row | {"answer": row["fixed_answer"], "detail": None} for row in rows] if fixed else rows
    )


def banking77(data, varied=False):
    rows = banking(data, varied)
    return Log([{"question": r.question, "answer": r.answer, "topic": r.label} for r in rows])


def xquad(data, folder):
    """Distinct questions over their own paragraphs."""
    questions = {row["question"].strip(): row for row in lines(data / "xquad_en.questions.jsonl")}
    write_documents(lines(data / "xquad_en.docs.jsonl"), folder)
    rows = [
        {"question": question, "answer": f"The documents give {answer} for this.", "topic": answer}
        for question, row in questions.items()
        for answer in row["answers"][:1]
    ]
    return Log(shuffled(rows), folder)


LOGS = {
    "cards": lambda data, scratch: helpdesk(data, "cards"),
    "cards-240": lambda data, scratch: helpdesk(data, "cards", rows=240),
    "cards-chinese": lambda data, scratch: helpdesk(data, "cards", "log.zh.jsonl"),
    "fastapi": lambda data, scratch: Log(
        lines(data / "fastapi_questions.jsonl"), data / "docs_fastapi" / "new"
    ),
    "transfers": lambda data, scratch: helpdesk(data, "transfers"),
    "bitext": lambda data, scratch: bitext(data),
    "bitext-first-half": lambda data, scratch: bitext(data, part=slice(922)),
    "bitext-second-half": lambda data, scratch: bitext(data, part=slice(922, None)),
    "bitext-fixed": lambda data, scratch: bitext(data, fixed=True),
    "bitext-fixed-first-half": lambda data, scratch: bitext(data, True, slice(922)),
    "banking": lambda data, scratch: banking77(data),
    "banking-varied": lambda data, scratch: banking77(data, varied=True),
    "xquad": lambda data, scratch: xquad(data, scratch / "xquad"),
}

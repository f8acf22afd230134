"""Gathers the rows that a question is about, from a table that spans many chunks."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import accumulate, groupby

from cag_serve.knowledge.documents import Chunk
from cag_serve.text.words import index_terms

MOST_ROWS = 100
MOST_BYTES = 40_000
ALL_SHOWN = "All rows of {table} that match the question are shown."
SOME_SHOWN = (
    "Only some of the rows of {table} that match the question are shown. Say so, and do not "
    "give a count, total or extreme of them as if it held for all."
)

_RECORD = re.compile(r"- [^\n]+: [^\n]*; [^\n]+: ")  # as the readers write a row
_COLUMN_NAME = re.compile(r"(?:^- (?:\([^)]*\) )?|; )([^:;]+): ")
_HEADER = re.compile(r"^.*\|.*\n[ \t:|]*-[ \t:|-]*$", re.M)


@dataclass(frozen=True, slots=True)
class MatchingRows:
    excerpts: list[Chunk]  # each has its chunk's id, and only the rows that match
    note: str


def has_rows(chunk: Chunk) -> bool:
    return bool(_rows_of(chunk))


def column_terms(chunk: Chunk) -> set[str]:
    """They stand in every row, and so tell none from another."""
    names = _COLUMN_NAME.findall("".join(_rows_of(chunk)[:1]))
    return set(index_terms(" ".join(names)))


def matching(terms: set[str], table: list[Chunk], is_whole: bool) -> MatchingRows:
    """The rows that hold any of `terms`; of too many, those that hold the most and rarest."""
    rows = [(chunk, row) for chunk in table for row in _rows_of(chunk)]
    held = [terms.intersection(index_terms(row)) for _, row in rows]
    counts = Counter(term for its_terms in held for term in its_terms)
    weights = [sum(1 / counts[term] for term in sorted(its_terms)) for its_terms in held]
    ranked = sorted(range(len(rows)), key=lambda place: -weights[place])
    chosen: list[int] = []
    for weight, equals in groupby(ranked, key=weights.__getitem__):
        places = list(equals)
        is_too_many = len(chosen) + len(places) > MOST_ROWS
        if chosen and (is_too_many or not weight):
            break
        chosen += places
    sizes = accumulate(len(rows[place][1].encode()) for place in chosen[:MOST_ROWS])
    shown = [place for place, size in zip(chosen, sizes) if size <= MOST_BYTES]

    by_chunk = groupby((rows[place] for place in sorted(shown)), key=lambda pair: pair[0])
    excerpts = [_excerpt(chunk, {row for _, row in pairs}) for chunk, pairs in by_chunk]
    left_out = set(range(len(rows))).difference(shown)
    is_complete = is_whole and len(shown) == len(chosen) and _none_matches(left_out, shown, held)
    note = ALL_SHOWN if is_complete else SOME_SHOWN
    return MatchingRows(excerpts, note.format(table=f'"{table[0].label}"'))


def _none_matches(left_out: set[int], shown: list[int], held: list[set[str]]) -> bool:
    """A row of March does not match "Ana in March", if there are rows with both."""
    if not any(held[place] for place in left_out):
        return True
    named = set().union(*held)
    return any(held[place] == named for place in shown)


def _rows_of(chunk: Chunk) -> list[str]:
    header = _HEADER.search(chunk.text)
    if header:
        return [line for line in chunk.text[header.end() :].splitlines() if "|" in line]
    return [line for line in chunk.text.splitlines() if _RECORD.match(line)]


def _excerpt(chunk: Chunk, kept: set[str]) -> Chunk:
    dropped = set(_rows_of(chunk)) - kept
    lines = [line for line in chunk.text.splitlines() if line and line not in dropped]
    return replace(chunk, text="\n".join(lines))

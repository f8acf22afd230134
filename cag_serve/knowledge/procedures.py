"""Finds the other steps of a procedure, of which a search has found one."""

import re
from itertools import groupby

from cag_serve.knowledge.documents import Chunk

LONGEST = 10_000  # bytes; more is a numbered list of topics

# As in "2. Install", "Step 2" or "第2步". A dotted number is a chapter's or a version's, and a
# question belongs to an FAQ.
_STEP = re.compile(r"\D{0,12}(\d{1,2})(?!\.?\d|.*[?？]$)")
_LIST_ITEM = re.compile(r"^\d{1,2}[.)] ", re.M)


def procedure_around(chunk: Chunk, page: list[Chunk]) -> list[Chunk]:
    """All its chunks in order, or none if `chunk` is neither a step nor what leads up to them."""
    path = _path(chunk)
    tries = [_numbered_sections(path[:depth], page) for depth in range(len(path), -1, -1)]
    for steps in (*tries, _numbered_list(chunk, page)):
        if chunk in steps and sum(len(step.text.encode()) for step in steps) <= LONGEST:
            return steps
    return []


def _numbered_sections(parent: list[str], page: list[Chunk]) -> list[Chunk]:
    """The text under `parent`, and its subsections that count upwards."""
    steps = []
    numbers = []
    for chunk in page:
        path = _path(chunk)
        if path == parent:
            steps.append(chunk)
        elif path[: len(parent)] == parent and (step := _STEP.match(path[len(parent)])):
            steps.append(chunk)
            numbers.append(int(step[1]))
    counted = [number for number, _ in groupby(numbers)]
    return steps if len(counted) > 1 and counted == list(range(1, len(counted) + 1)) else []


def _numbered_list(chunk: Chunk, page: list[Chunk]) -> list[Chunk]:
    """Its section, if that was cut in the middle of a list."""
    section = [other for other in page if other.heading == chunk.heading]
    return section if sum(bool(_LIST_ITEM.search(part.text)) for part in section) > 1 else []


def _path(chunk: Chunk) -> list[str]:
    return chunk.heading.split(" > ") if chunk.heading else []

"""Which version of a product a page describes, and which one a question is about."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from posixpath import dirname

from cag_serve.knowledge.documents import Document

Number = tuple[int, ...]

REMEMBERED = 16

_NUMBER = re.compile(r"\d{1,9}(?:[.-]\d{1,9})*")
_FOLDER = re.compile(r"(?:v|version[-_ ]?)(\d+(?:\.\d+)*)(?:\.x)?|(\d+(?:\.\d+)*\.(?:\d+|x))", re.I)
_MARKED = re.compile(
    rf"(?:(?<![a-z])(?:v\.?|(?:version|release) ?)|版本 ?)({_NUMBER.pattern})", re.I
)
_DOTTED = re.compile(
    r"(?<![a-z\d.$€£¥])(\d{1,9}(?:\.\d{1,9})*\.(?:\d{1,9}|x)|\d{4}-\d\d-\d\d)", re.I
)


def version_of(document: Document) -> str | None:
    """From its front matter, or else from a folder such as `v2`, `version-2.1` or `3.x`."""
    if document.version:
        return document.version
    for folder in (*reversed(document.id.split("/")[:-1]), document.collection):
        if found := _FOLDER.fullmatch(folder):
            return found[1] or found[2]
    return None


def named_in(text: str, versioned: Iterable[Document]) -> list[Number]:
    """The versions that `text` names, of those for which there are pages. 2.3.1 is one of 2."""
    for pattern in (_MARKED, _DOTTED):
        if mentions := [_number(found) for found in pattern.findall(text)]:
            majors = {_number(version_of(document))[:1] for document in versioned}
            if known := [mention for mention in mentions if mention[:1] in majors]:
                return list(dict.fromkeys(known))
    return []


def spelled(numbers: Iterable[Number]) -> str:
    return " ".join("v" + ".".join(map(str, number)) for number in numbers)


def in_edition(query: str, edition: str) -> str:
    """A query carries its versions, so that it finds the same pages when it is made again."""
    return f"{_MARKED.sub('', query)} {edition}" if edition else query


def other_editions(question: str, versioned: list[Document]) -> set[str]:
    """The ids of the pages that are about another version than the question is.

    Where it names none, those are the pages that a newer version has replaced.
    """
    named = tuple(named_in(question, versioned))
    bare = frozenset(() if named else map(_number, _NUMBER.findall(question)))
    return _other_editions(tuple(versioned), named, bare)


@lru_cache(maxsize=REMEMBERED)
def _other_editions(
    versioned: tuple[Document, ...], named: tuple[Number, ...], bare: frozenset[Number]
) -> set[str]:
    numbers = {document: _number(version_of(document)) for document in versioned}
    numbers = {document: number for document, number in numbers.items() if number}
    wanted: set[Document] = set()
    for mention in named or [()]:
        fitting = [page for page, number in numbers.items() if _agree(number, mention)]
        fitting = fitting or [page for page, number in numbers.items() if number[0] == mention[0]]
        wanted |= _closest_editions({page: numbers[page] for page in fitting}, mention)
    # The bare 2 in "Vue 2" may be a version, so the model sees that one as well.
    wanted |= {page for page, number in numbers.items() if number[:1] in bare}
    return {page.id for page in numbers.keys() - wanted}


def _closest_editions(numbers: dict[Document, Number], mention: Number) -> set[Document]:
    """Of each page, the newest edition that is not ahead of `mention`."""

    def closeness(page: Document) -> tuple[bool, Number]:
        return numbers[page][: len(mention)] <= mention, numbers[page]

    editions: defaultdict[object, list[Document]] = defaultdict(list)
    for page in numbers:
        editions[_without_version(page.id, page)].append(page)
        editions[dirname(page.id), _without_version(page.title, page)].append(page)
    replaced: set[Document] = set()
    for pages in editions.values():
        closest = max(map(closeness, pages))
        replaced.update(page for page in pages if closeness(page) < closest)
    return numbers.keys() - replaced


def _without_version(name: str, page: Document) -> str:
    """The same for each edition of a page."""
    own = _number(version_of(page))
    return _NUMBER.sub(lambda found: "" if _agree(_number(found[0]), own) else found[0], name)


def _agree(first: Number, second: Number) -> bool:
    return all(a == b for a, b in zip(first, second))


def _number(version: str | None) -> Number:
    found = _NUMBER.search(version or "")
    return tuple(map(int, re.split(r"[.-]", found[0]))) if found else ()

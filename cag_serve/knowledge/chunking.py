"""Cuts Markdown into chunks that never cross a heading."""

import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

from cag_serve.knowledge.documents import Chunk, Document
from cag_serve.knowledge.readers.content import PAGE_BREAK, Content

CHUNK_BYTES = 1100  # about 250 tokens of English or 370 characters of Chinese
LONG_SECTION = 8 * CHUNK_BYTES  # from here on, a section is also cut at landmarks
BETWEEN_LANDMARKS = 5 * CHUNK_BYTES  # on average
SHORTEST_CHUNK = CHUNK_BYTES // 4  # that a landmark ends
TITLE_CHARACTERS = 300
TITLE_WITHIN = 4000  # characters from the top

_PARSER = MarkdownIt().disable("inline")
# A line of prose or a row, before another. The parser is slow, and need not see it.
_PLAIN_START = r"(?:- )?(?:[^\W\d]|\()"
_NO_HEADING = re.compile(rf"^{_PLAIN_START}[^<>\r\n]*(?=\n\n{_PLAIN_START})", re.M)
_ANCHOR = re.compile(r"\{\s*[#.:][^{}]*\}\s*$")
_FENCED = re.compile(r"(^[ \t]*```.*?^[ \t]*```[^\n]*\n*)", re.M | re.S)
_PARAGRAPH = re.compile(r"(?<=\n\n)")
_SENTENCE = re.compile(r"(?<=[.?!]\s)|(?<=[。？！；])")
_RULE = r"(?=[^\n]*\|)(?=[^\n]*-)[ \t:|-]+\n"  # under a table's header
_LINE = re.compile(rf"(?<=\n)(?!{_RULE})")
_WORD = re.compile(r"(?<=\s)")
_CHARACTER = re.compile(r"(?<=.)")
_BREAKS = (_FENCED, _PARAGRAPH, _SENTENCE, _LINE, _WORD, _CHARACTER)
_TABLE = re.compile(rf"^(?P<head>(?=.*\|).+\n{_RULE})(?:(?=.*\|).+\n?)*+", re.M)


def chunk(document: Document, markdown: str, has_pages: bool = False) -> list[Chunk]:
    pages = enumerate(markdown.split(PAGE_BREAK), 1) if has_pages else [(None, markdown)]
    chunks = (
        Chunk.of(document, " > ".join(path), text, number)
        for number, page in pages
        for path, body in _sections(page)
        for text in _with_table_heads(body)
    )
    return list({chunk.id: chunk for chunk in chunks}.values())


def title_heading(content: Content) -> str | None:
    """The first heading, if it is of level 1, or opens the text and outranks all the others."""
    tokens = _PARSER.parse(content.markdown[:TITLE_WITHIN]) if content.may_have_a_title else []
    for level, (_, after), title in _headings(tokens)[:1]:
        rest = "".join(content.markdown.split("\n", after)[after:])
        has_a_peer = re.search(rf"^#{{1,{level}}} ", rest, re.M)
        if level == 1 or (tokens[0].type == "heading_open" and not has_a_peer):
            return title
    return None


def _headings(tokens: list[Token]) -> list[tuple[int, list[int], str]]:
    """Each one's level, its range of lines, and its text."""
    return [
        (int(token.tag[1]), token.map, _ANCHOR.sub("", inline.content).rstrip())
        for token, inline in pairwise(tokens)
        if token.type == "heading_open" and token.map
    ]


def _sections(markdown: str) -> Iterator[tuple[list[str], str]]:
    lines = re.split(r"\r\n|\r|\n", markdown)
    headings = _headings(_PARSER.parse(_NO_HEADING.sub("", markdown)))
    path: dict[int, str] = {}
    start = 0
    end_of_text = (0, [len(lines), len(lines)], "")
    for level, (first, after), title in [*headings, end_of_text]:
        body = "\n".join(lines[start:first]).strip()
        if body or (path and level <= max(path)):  # a heading with nothing under it is content
            yield list(path.values()), body or path[max(path)]
        path = {above: text for above, text in path.items() if above < level}
        path[level] = title[:TITLE_CHARACTERS]
        start = after


def _with_table_heads(body: str) -> Iterator[str]:
    """Rows mean nothing without their header, so a table that is cut repeats it."""
    tables = _TABLE.finditer(body)
    table = next(tables, None)
    start = 0
    for text in _pack(body):
        while table and table.end() <= start:
            table = next(tables, None)
        if table and table.end("head") <= start and text.strip():
            yield table["head"][:CHUNK_BYTES] + text.strip()
        elif text.strip():
            yield text.lstrip("\n").rstrip()  # a line of code keeps its indent
        start += len(text)


def _pack(text: str) -> Iterator[str]:
    current = ""
    size = 0
    passed = 0
    for piece in _pieces(text, _BREAKS):
        encoded = piece.encode()
        may_end_early = passed >= LONG_SECTION and size >= SHORTEST_CHUNK
        if size + len(encoded) > CHUNK_BYTES or (may_end_early and _is_landmark(encoded)):
            yield current
            current = ""
            size = 0
        current += piece
        size += len(encoded)
        passed += len(encoded)
    yield current


def _is_landmark(piece: bytes) -> bool:
    """It depends on the piece alone, so an edit moves the cuts only as far as the next one."""
    return zlib.crc32(piece) % BETWEEN_LANDMARKS < len(piece)


def _pieces(text: str, breaks: Sequence[re.Pattern[str]]) -> Iterator[str]:
    """Splits at the coarsest break that makes each piece fit."""
    if len(text.encode()) <= CHUNK_BYTES:
        yield text
        return
    is_table = breaks[0] is _SENTENCE and (text.lstrip().startswith("|") or _TABLE.search(text))
    for part in [text] if is_table else breaks[0].split(text):
        yield from _pieces(part, breaks[1:])

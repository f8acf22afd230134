"""Cuts from Markdown what a rendered page would not show, and leaves the rest as it is.

The search runs on a mask: a copy of the text, of the same length, in which code is blanked.
"""

import re
from collections.abc import Iterator
from itertools import accumulate

from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from markdown_it.token import Token

from cag_serve.knowledge.readers.content import Allowance
from cag_serve.knowledge.readers.html_hidden import Styles
from cag_serve.knowledge.readers.html_panels import find_panels, never_shown
from cag_serve.text.files import Unreadable

Span = tuple[int, int]

MAX_UNCLOSED = 200

_PAIRS = {"<!--": "-->", "{/*": "*/"} | {
    f"<{name}": f"</{name}" for name in ("script", "style", "template", "title", "textarea")
}
_PARSER = MarkdownIt("commonmark", {"inline_definitions": True}).disable("inline")
_MAY_HIDE = re.compile(r"<[!a-zA-Z]|\{\s*/\*|\]:")
_ADMONITION = re.compile(r"!!!|\?\?\?|===")  # MkDocs indents their text, which is not code
_CODE_OR_COMMENT = re.compile(
    r"""
    (?P<code> \\[\\`<{]
      | (?<!`)(?P<ticks>`+)(?!`) (?:(?!\n[ \t]*(?:\n|<!--)).)+? (?<!`)(?P=ticks)(?!`) )
    | <!--(?:-?>|.*?--!?>)
    | ^[ ]{0,3}<!--(?!.*?--!?>).*                      # never closed: it hides the rest
    | \{\s*/\*.*?\*/\s*\}                              # MDX
    | ^[ \t>]*\[[^\]\n]+\]:[ \t]*(?:\#|<>)(?:[ \t]+[("'][^\n]*)?$   # [//]: # (a comment)
    | <(?P<unshown>script|template)(?:\s[^>]*)?>.*?</(?P=unshown)\s*>
    """,
    re.S | re.M | re.X | re.I,
)
_STYLE_SHEET = re.compile(r"<style(?:\s[^>]*)?>.*?</style\s*>", re.S | re.I)
_JSX_HIDING = re.compile(
    r"""style=\{\{[^{}]*(?:display:\s*.none|visibility:\s*.hidden)[^{}]*\}\}"""
)
_HIDING_WORD = re.compile("hidden|display|visibility", re.I)
# Named in prose, these would make the HTML parser take the rest of the page for their text.
_SWALLOWING_TAG = re.compile(
    r"<(script|style|title|textarea|xmp|iframe|noembed|noframes|plaintext)\b(?!.*?</\1)|<[!?]",
    re.S | re.I,
)
_ATTRIBUTES = r"""(?:"[^"]*"|'[^']*'|[^'">])*"""
_END_WITH_THE_PARAGRAPH = {"p", "span", "a", "b", "i", "em", "strong", "small", "li"}
_REST_OF_LINE = re.compile(r"[ \t]*(?:\n|\Z)")


def without_hidden(text: str) -> str:
    if not _MAY_HIDE.search(text):
        return text
    line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    tokens = _PARSER.parse(text)
    mask = _blank(text, [_span(token, line_starts) for token in _code_blocks(tokens)])

    _refuse_many_unclosed(mask)
    found = list(_CODE_OR_COMMENT.finditer(mask))
    hidden = [each.span() for each in found if not each["code"]]
    mask = _blank(mask, [each.span() for each in found])
    hidden += [_span(token, line_starts) for token in _unused_definitions(tokens, text)]
    hidden += [each.span() for each in _STYLE_SHEET.finditer(mask)]
    if _HIDING_WORD.search(mask):
        hidden += _hidden_html(mask, line_starts)
    return _cut(text, hidden)


def _refuse_many_unclosed(mask: str) -> None:
    """The search for each one's end would pass the whole text."""
    text = mask.lower()
    for start, end in _PAIRS.items():
        if text.count(start, max(text.rfind(end), 0)) > MAX_UNCLOSED:
            raise Unreadable(f"it opens {start} more than {MAX_UNCLOSED} times without closing it")


def _code_blocks(tokens: list[Token]) -> Iterator[Token]:
    in_admonition = False
    for token in tokens:
        if token.type == "inline":
            in_admonition = bool(_ADMONITION.match(token.content))
        elif token.type == "fence":
            yield token
        elif token.type == "code_block" and not in_admonition:
            yield token


def _unused_definitions(tokens: list[Token], text: str) -> list[Token]:
    """A link's definition that nothing refers to is never shown."""
    used = {label.casefold() for label in re.findall(r"\[([^\[\]]+)\](?!:)", text)}
    definitions = [token for token in tokens if token.type == "definition"]
    return [token for token in definitions if token.meta["label"].casefold() not in used]


def _hidden_html(mask: str, line_starts: list[int]) -> Iterator[Span]:
    mask = _JSX_HIDING.sub(_as_hidden_attribute, mask)
    mask = _blank(mask, [tag.span() for tag in _SWALLOWING_TAG.finditer(mask)])
    by_start = {}
    page = BeautifulSoup(mask, "html.parser")
    hidden = Styles(page, Allowance(len(mask))).hidden()
    for element in never_shown(hidden, find_panels(page, hidden)):
        assert element.sourceline is not None and element.sourcepos is not None
        by_start[line_starts[element.sourceline - 1] + element.sourcepos] = element
    for start in sorted(by_start):
        element = by_start[start]
        end = _end_of_element(mask, start, element.name, element.is_empty_element)
        yield start, end
        if end == len(mask):
            return


def _as_hidden_attribute(style: re.Match[str]) -> str:
    """Of the same length, and with the same line ends."""
    return "hidden" + re.sub(".", " ", style[0].removeprefix("style="))


def _end_of_element(mask: str, start: int, name: str, is_void: bool) -> int:
    tags = re.compile(rf"<(/?){re.escape(name)}(?=[\s/>]){_ATTRIBUTES}>", re.I)
    depth = 0
    for tag in tags.finditer(mask, start):
        if tag[1]:
            depth -= 1
        elif not (is_void or tag[0].endswith("/>")):
            depth += 1
        if depth == 0:
            return tag.end()
    paragraph_end = mask.find("\n\n", start)
    if name in _END_WITH_THE_PARAGRAPH and paragraph_end >= 0:
        return paragraph_end
    return len(mask)


def _span(token: Token, line_starts: list[int]) -> Span:
    assert token.map
    first, after = token.map
    return line_starts[first], line_starts[after] - 1


def _blank(text: str, spans: list[Span]) -> str:
    """`spans` are in order, and apart."""
    pieces = []
    position = 0
    for start, end in spans:
        blanked_lines = ("_" * len(line) for line in text[start:end].split("\n"))
        pieces += [text[position:start], "\n".join(blanked_lines)]
        position = end
    return "".join(pieces) + text[position:]


def _cut(text: str, spans: list[Span]) -> str:
    pieces = []
    position = 0
    for start, end in sorted(spans):
        starts_a_line = start == 0 or text[start - 1] == "\n"
        if starts_a_line and (rest := _REST_OF_LINE.match(text, end)):
            end = rest.end()  # an empty line in its place would split a table or a list
        pieces.append(text[position:start])
        position = max(position, end)
    return "".join(pieces) + text[position:]

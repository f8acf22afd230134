"""Finds the elements that a page hides or marks, by attribute or by its own style sheets."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import tinycss2
from bs4 import BeautifulSoup, Tag
from soupsieve import SelectorSyntaxError
from tinycss2.color3 import RGBA, parse_color

from cag_serve.knowledge.readers.content import Allowance

MATCH_COST = 100  # of the allowance, for each element that a rule applies to

_HIDING = {"display": {"none"}, "visibility": {"hidden", "collapse"}}
_MARKING = {"line-through": "s", "super": "sup"}  # the tag that does the same as each value
_WIDE_SCREEN = re.compile(
    r"\s*(?:only\s+)?(?:all|screen)?(?:\s*(?:and\s*)?\(\s*min-width[^)]*\))*\s*", re.I
)
_COMMA_BETWEEN_SELECTORS = re.compile(r",(?![^(\[]*[)\]])")
_CLICKED = re.compile(r":(?:checked|target)\b")
_INK = re.compile(r"(?<![\w-])color\s*:", re.I)
_SHOWN_BY_SCRIPTS = ("html", "body")  # a page hides itself only while it loads


class Weight(NamedTuple):
    """Of two declarations the heavier holds, and of two equal ones the later."""

    important: bool
    inline: bool
    specificity: tuple[int, ...]


class Declaration(NamedTuple):
    element: Tag
    name: str
    value: str
    weight: Weight


class Styles:
    """The declarations of a page that hide, strike out or raise its elements."""

    def __init__(self, page: BeautifulSoup, allowance: Allowance) -> None:
        self._page = page
        declarations = [*_from_style_sheets(page, allowance), *_from_attributes(page)]
        declarations.sort(key=lambda declaration: declaration.weight)
        # By id, since two tags with the same content are equal.
        self._holding = {(id(each.element), each.name): each for each in declarations}.values()

    def hidden(self) -> list[Tag]:
        found = [each.element for each in self._holding if each.value in _HIDING.get(each.name, ())]
        found += self._page.select('[hidden]:not([hidden="until-found" i])')
        distinct = {id(element): element for element in found}
        return [element for element in distinct.values() if element.name not in _SHOWN_BY_SCRIPTS]

    def marked(self) -> list[tuple[Tag, str]]:
        """Each with the tag that would do the same."""
        distinct = {
            (id(each.element), word): (each.element, _MARKING[word])
            for each in self._holding
            for word in each.value.split()
            if word in _MARKING
        }
        return list(distinct.values())


def _from_attributes(page: BeautifulSoup) -> Iterator[Declaration]:
    for element in page.find_all(style=True):
        style = str(element["style"])
        if element.name == "span" and "background" in style and _has_the_default_ink(element):
            style = f"color: black; {style}"
        for name, value, important in _declared(style):
            yield Declaration(element, name, value, Weight(important, True, ()))


def _has_the_default_ink(span: Tag) -> bool:
    """As far as its attributes tell. Words on a black marker are then blacked out."""
    related = [*span.parents, *span.find_all()]
    has_ink = (_INK.search(str(tag.get("style", ""))) or tag.name == "pre" for tag in related)
    return not span.has_attr("class") and not any(has_ink)


def _from_style_sheets(page: BeautifulSoup, allowance: Allowance) -> Iterator[Declaration]:
    elements = len(page.find_all())
    classes = {name for element in page.find_all(class_=True) for name in element["class"]}
    for sheet in page.find_all("style"):
        if not _is_for_screens(str(sheet.get("media", ""))):
            continue
        for rule in _rules(tinycss2.parse_stylesheet(sheet.get_text())):
            selectors = _COMMA_BETWEEN_SELECTORS.split(tinycss2.serialize(rule.prelude))
            # A framework's sheet has thousands of rules, and each search passes the whole page.
            selectors = [each for each in selectors if _may_match(each, classes)]
            for name, value, important in _declared(rule.content):
                for selector in selectors:
                    weight = Weight(important, False, _specificity(selector))
                    if _CLICKED.search(selector) and value in _HIDING.get(name, ()):
                        continue  # a click undoes it
                    selected = _selected(page, _CLICKED.sub("", selector))
                    allowance.spend(elements + MATCH_COST * len(selected))
                    for element in selected:
                        yield Declaration(element, name, value, weight)


def _may_match(selector: str, classes: set[str]) -> bool:
    is_simple = re.fullmatch(r"[\w\s.#>+~-]*", selector)
    return not is_simple or classes.issuperset(re.findall(r"\.([\w-]+)", selector))


def _rules(nodes: Iterable[Any]) -> Iterator[Any]:
    for node in nodes:
        if node.type == "qualified-rule":
            yield node
        elif node.type == "at-rule" and node.content and _applies(node):
            yield from _rules(tinycss2.parse_rule_list(node.content))


def _applies(at_rule: Any) -> bool:
    if at_rule.lower_at_keyword == "media":
        return _is_for_screens(tinycss2.serialize(at_rule.prelude))
    return at_rule.lower_at_keyword in ("layer", "supports")


def _is_for_screens(media: str) -> bool:
    return any(_WIDE_SCREEN.fullmatch(query) for query in media.split(","))


def _declared(block: Any) -> Iterator[tuple[str, str, bool]]:
    values = {}
    for node in tinycss2.parse_blocks_contents(block, skip_comments=True):
        if node.type == "declaration":
            value = values[node.lower_name] = tinycss2.serialize(node.value).strip().lower()
            if node.lower_name in _HIDING or not _MARKING.keys().isdisjoint(value.split()):
                yield node.lower_name, value, node.important
    if _is_blacked_out(values):
        yield "visibility", "hidden", False


def _is_blacked_out(values: dict[str, str]) -> bool:
    """Whether text has the colour of the box that it stands in."""
    background = values.get("background-color") or values.get("background")
    if not background or "color" not in values:
        return False
    ink, paper = parse_color(values["color"]), parse_color(background)
    is_opaque = isinstance(paper, RGBA) and paper.alpha == 1
    return is_opaque and (ink == paper or values["color"] == "transparent")


def _selected(page: BeautifulSoup, selector: str) -> list[Tag]:
    try:
        return page.select(selector)
    except (SelectorSyntaxError, NotImplementedError):
        return []  # such as ::before, which holds none of the page's text


def _specificity(selector: str) -> tuple[int, ...]:
    ids = selector.count("#")
    classes = len(re.findall(r"[.\[:]", selector))
    names = len(re.findall(r"(?:^|[\s>+~])[a-zA-Z]", selector))
    return ids, classes, names

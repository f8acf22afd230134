"""Tabs and accordions: what one click reveals, and the label that is clicked."""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from bs4 import Tag

PANEL = "labelled-panel"  # an element of our own, with a `label`
LONGEST_LABEL = 300  # characters
HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_BLOCKS = ("div", "p", "dd", "section", "ul", "ol")

# Where a page does not say what opens what, its class names do.
_OF_TABS = re.compile(r"(?<![a-zA-Z])[tT]ab(?:s|bed|links?|list|set)?(?![a-z])|Tabs?(?![a-z])")
_OF_AN_OPENER = re.compile(
    r"(?:accordion|collaps|dropdown|expand|faq|spoiler|toggle)\S*"
    r"(?:title|head|trigger|control|button|btn|question|label|link)"
    r"|(?<!\S)(?:accordion|collapsible|question|\S*toggler?)(?!\S)",
    re.I,
)
_OF_AN_ACCORDION = re.compile("accordion|collaps|faq|toggle", re.I)
_POINTING = re.compile(r"aria-controls|popovertarget|data-(?:\w+-)?(?:target|tab|toggle|panel)")
_NAME_IN_SCRIPT = re.compile(r"""["']#?([\w:.-]+)["']""")


class Panel(NamedTuple):
    content: Tag
    control: Tag
    is_a_tab: bool


def find_panels(page: Tag, hidden: list[Tag]) -> list[Panel]:
    return _Search(page, hidden).panels()


def never_shown(hidden: list[Tag], panels: list[Panel]) -> list[Tag]:
    opened = {id(panel.content) for panel in panels}
    return [element for element in hidden if id(element) not in opened]


def label_panels(page: Tag, panels: list[Panel]) -> None:
    """Moves each label to its panel. A heading labels what follows it already."""
    switches = {panel.control.get("for") for panel in panels} - {None}
    for switch in page("input", id=switches.__contains__):
        switch.extract()
    for content, control, is_a_tab in panels:
        is_a_heading = control.find_parent(HEADINGS) or _with_self(control, HEADINGS)
        is_a_block = content.name not in ("span", "tr", "td", "tbody", "li", "dd")
        if is_a_block and content.parent and (is_a_tab or not is_a_heading):
            if label := _take_label(control):
                content.wrap(Tag(name=PANEL, attrs={"label": label}))
    for details in page("details"):
        summary = details.find("summary", recursive=False)
        if summary and not summary.find([*HEADINGS, "a"]) and (label := _take_label(summary)):
            details.name = PANEL
            details["label"] = label


def _take_label(control: Tag) -> str:
    for icon in control(["svg", "style", "script"]):
        icon.extract()
    label = " ".join(control.get_text().split())
    if len(label) > LONGEST_LABEL:
        return ""
    control.clear()
    return label


class _Search:
    def __init__(self, page: Tag, hidden: list[Tag]) -> None:
        self._elements = page.find_all()
        self._by_id = {str(each["id"]): each for each in self._elements if each.has_attr("id")}
        self._labelled = {
            str(each["aria-labelledby"]): each
            for each in self._elements
            if each.has_attr("aria-labelledby") and each.get("role") in ("tabpanel", "region")
        }
        # By id(), since two tags with the same content are equal.
        self._hidden = {id(each) for each in hidden}
        self._found: dict[int, Panel] = {}
        self._controls: set[int] = set()

    def panels(self) -> list[Panel]:
        for element in self._elements:
            for content in self._named_by(element):
                self._add(content, element, _is_a_tab(element))
        for element in self._elements:
            if tabs := self._tabs_in(element):
                for tab, content in zip(tabs, self._panels_after(element, len(tabs))):
                    self._add(content, tab, is_a_tab=True)
            elif id(element) not in self._controls and (after := element.find_next_sibling()):
                if after.name == "div" and self._is_for_a_switch(element) and _is_a_tab(element):
                    self._add(after, element, is_a_tab=True)  # each label before its panel
                elif id(after) in self._hidden and self._opens_the_next(element, after):
                    self._add(after, element, is_a_tab=False)
        # Only now is it known which of the hidden elements around a control can be opened.
        return [panel for panel in self._found.values() if self._can_be_clicked(panel.control)]

    def _add(self, content: Tag, control: Tag, is_a_tab: bool) -> None:
        is_within = content is control or any(each is content for each in control.parents)
        if id(content) not in self._found and not is_within and id(control) not in self._hidden:
            self._found[id(content)] = Panel(content, control, is_a_tab)
            self._controls.add(id(control))

    def _can_be_clicked(self, control: Tag) -> bool:
        is_disabled = control.has_attr("disabled") or control.get("aria-disabled") == "true"
        closed = (id(each) for each in control.parents if id(each) in self._hidden)
        return not is_disabled and all(each in self._found for each in closed)

    def _named_by(self, control: Tag) -> Iterator[Tag]:
        names = [
            name.lstrip("#")
            for attribute, value in control.attrs.items()
            if _POINTING.fullmatch(attribute) and "clipboard" not in attribute
            for name in str(value).split()
        ]
        address = str(control.get("href", ""))
        if address.startswith("#") and (_is_a_tab(control) or _is_an_opener(control)):
            names.append(address[1:])
        names += _NAME_IN_SCRIPT.findall(_on_click(control))
        for content in filter(None, map(self._by_id.get, names)):
            is_a_field = content.name in ("input", "textarea", "select", "template")
            is_folded = id(content) in self._hidden or control.has_attr("aria-expanded")
            if not is_a_field and (is_folded or _is_a_tab(control)):
                yield content
        labelled = self._labelled.get(str(control.get("id")))
        if labelled and (_is_a_tab(control) or _is_an_opener(control)):
            yield labelled

    def _tabs_in(self, strip: Tag) -> list[Tag]:
        """Those of a row of tabs that names no panels, which then follow it in order."""
        if strip.get("role") == "tablist":
            tabs = list(strip(role="tab")) or _children(strip)
        elif _OF_TABS.search(classes_of(strip)) and id(strip) not in self._found:
            tabs = _children(strip)
            if [each.name for each in tabs] == ["ul"]:
                tabs = _children(tabs[0])
        else:
            return []
        if len(tabs) == 1 and tabs[0].name != "label" and tabs[0].get("role") != "tab":
            return []
        are_alike = len({tab.name for tab in tabs}) == 1
        return tabs if are_alike and all(map(self._may_be_a_tab, tabs)) else []

    def _may_be_a_tab(self, tab: Tag) -> bool:
        controls = _with_self(tab, ["a", "button", "label"])
        if len(controls) > 1 or _with_self(tab, ["p", "pre", "ul", "ol", "table"]):
            return False
        if id(tab) in self._hidden or any(id(each) in self._controls for each in (tab, *controls)):
            return False
        stays = all(
            str(each.get("href", "#")).startswith(("#", "javascript:")) for each in controls
        )
        return stays and 0 < len(tab.get_text().strip()) <= LONGEST_LABEL

    def _panels_after(self, strip: Tag, count: int) -> list[Tag]:
        last = strip
        while not last.find_next_sibling() and last.parent and len(_children(last.parent)) == 1:
            last = last.parent
        siblings = list(islice((e for e in last.next_siblings if isinstance(e, Tag)), count))
        if not siblings or classes_of(siblings[0]) == classes_of(strip) != "":
            return []
        holder = siblings[0]
        for panels in (siblings, _children(holder)):
            if len(panels) == count and len({each.name for each in panels}) == 1:
                is_announced = panels is not siblings and _OF_TABS.search(classes_of(holder))
                has_one_shown = sum(id(each) in self._hidden for each in panels) == count - 1 > 0
                has_switches = panels is not siblings and strip.find("input", type="radio")
                if is_announced or has_one_shown or has_switches or all(map(_is_a_panel, panels)):
                    return panels
        return []

    def _is_for_a_switch(self, label: Tag) -> bool:
        switch = self._by_id.get(str(label.get("for")))
        return switch is not None and switch.get("type") == "radio"

    def _is_folded(self, element: Tag) -> bool:
        is_a_hidden_block = id(element) in self._hidden and element.name in _BLOCKS
        return is_a_hidden_block or id(element) in self._found or element.name == "details"

    def _opens_the_next(self, element: Tag, after: Tag) -> bool:
        text = element.get_text().strip()
        is_its_peer = element.name == after.name and classes_of(element) == classes_of(after) != ""
        if is_its_peer or id(element) in self._found or not 0 < len(text) <= LONGEST_LABEL:
            return False
        if any(map(self._is_folded, element.find_all())):
            return False  # it is a whole accordion, and what follows is no part of it
        if _heads_a_section(element, after):
            return True
        parts = [element, *(each for each in element.find_all() if each.get_text().strip() == text)]
        return any(
            _is_an_opener(each) or (_is_a_question(element) and _is_clickable(each))
            for each in parts
            if id(each) not in self._controls
        )


def _is_a_tab(element: Tag) -> bool:
    if element.get("role") == "tab" or element.has_attr("data-tab"):
        return True
    if {element.get("data-toggle"), element.get("data-bs-toggle")} & {"tab", "pill"}:
        return True
    if element.name not in ("a", "button", "label", "li") and not _is_clickable(element):
        return False
    in_a_list = element.parent is not None and element.parent.name == "li"
    around = list(islice(element.parents, 3 if in_a_list else 1))
    if in_a_list and _OF_TABS.fullmatch(str(around[-1].get("id"))):  # as jQuery UI has it
        return True
    # Within a panel, a link is just a link.
    named = [
        element,
        *(each for each in around[:2] if element.name != "a" or each.name in ("li", "ul")),
    ]
    return any(_OF_TABS.search(classes_of(each)) for each in named)


def _heads_a_section(heading: Tag, body: Tag) -> bool:
    """Of an accordion that is only headings and bodies in turn, as jQuery UI's is."""
    is_a_title = heading.name in (*HEADINGS, "dt") or "title" in heading.get_attribute_list("class")
    following = body.find_next_sibling()
    if not (is_a_title or _is_a_question(heading)) or following and following.name != heading.name:
        return False
    names = (f"{classes_of(each)} {each.get('id')}" for each in islice(heading.parents, 2))
    return any(map(_OF_AN_ACCORDION.search, names))


def _is_a_question(element: Tag) -> bool:
    return element.get_text().rstrip().endswith(("?", "？", "؟"))


def _is_an_opener(element: Tag) -> bool:
    says_so = any(map(element.has_attr, ("aria-expanded", "data-toggle", "data-bs-toggle")))
    toggles = re.search(r"toggle|display|hidden|= ?!", _on_click(element), re.I)
    return bool(says_so or toggles or _OF_AN_OPENER.search(classes_of(element)))


def _is_clickable(element: Tag) -> bool:
    is_a_button = "button" in (element.name, element.get("role")) or element.get("href") == "#"
    return is_a_button or bool(_on_click(element))


def _on_click(element: Tag) -> str:
    """Frameworks have their own names for `onclick`, such as `@click`."""
    return " ".join(str(script) for name, script in element.attrs.items() if "click" in name)


def _is_a_panel(element: Tag) -> bool:
    return element.get("role") == "tabpanel" or bool(_OF_TABS.search(classes_of(element)))


def _children(element: Tag) -> list[Tag]:
    children = element.find_all(recursive=False)
    return [each for each in children if each.name not in ("input", "script", "style")]


def _with_self(element: Tag, names: Collection[str]) -> list[Tag]:
    return [element] if element.name in names else list(element(names))


def classes_of(element: Tag) -> str:
    return " ".join(element.get_attribute_list("class"))

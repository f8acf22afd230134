"""Writes as text what a page shows without any: a form's values, and a table's icons."""

from bs4 import Tag

_TICKED = ("checkbox", "radio")
_WITHOUT_VALUE = ("hidden", "password", "file", "image", "submit", "reset", "button")
_NAMING = ("alt", "aria-label", "title")


def write_controls(page: Tag) -> None:
    named = {label.get("for") for label in page("label") if label.get_text().strip()}
    switches = {label.get("for") for label in page("label")} - named - {None}  # as of a menu
    for field in page("input"):
        is_a_switch = field.get("id") in switches and field.find_parent(["td", "li"]) is None
        field.replace_with("" if is_a_switch else f" {_value(field)} ")
    for choice in page("select"):
        options = choice("option")
        chosen = [each for each in options if each.has_attr("selected")] or options
        choice.replace_with(f" {', '.join(each.get_text().strip() for each in chosen)} ")
    for control in page(["button", "textarea", "label"]):
        control.insert(0, " ")
        control.append(" ")


def name_icons(page: Tag) -> None:
    """In a cell that holds nothing else, a tick's or a cross's name is the value."""
    for cell in page(["td", "th"]):
        if cell.find(True) and not cell.get_text().strip():
            names = (each.get(name) for each in cell(True) for name in _NAMING)
            cell.append(str(next(filter(None, names), "")))
        elif cell.svg and (title := cell.svg.title) and title.get_text() == cell.get_text().strip():
            cell.append(title.get_text())


def _value(field: Tag) -> str:
    kind = str(field.get("type", "")).lower()
    if kind in _TICKED:
        return "[x]" if field.has_attr("checked") else "[ ]"
    return "" if kind in _WITHOUT_VALUE else str(field.get("value", ""))

"""Word counts on through all the lists of one definition. The converter counts each alone."""

import copy
from collections import Counter
from itertools import count

from lxml import etree

from cag_serve.knowledge.readers.content import Allowance
from cag_serve.knowledge.readers.package import Element
from cag_serve.knowledge.readers.word_styles import Setting, add, value_of

LEVELS = 9

Counts = dict[int, int]  # by level


def settle_numbers(
    document: Element, numbering: Element, style_sheet: Element, allowance: Allowance
) -> None:
    """Gives each item of such lists a list of its own, which starts at the item's number."""
    lists = {value_of(each, "numId"): each for each in numbering.iterfind("{*}num")}
    definition_of = {id: value_of(each.find("{*}abstractNumId")) for id, each in lists.items()}
    starts = {
        value_of(each, "abstractNumId"): _starts(each, "lvl", "start")
        for each in numbering.iterfind("{*}abstractNum")
    }
    list_id = Setting(style_sheet, "pPr/numPr/numId")
    list_level = Setting(style_sheet, "pPr/numPr/ilvl")
    items = [(p, id) for p in document.iter("{*}p") if (id := list_id.of_paragraph(p)) in lists]
    uses = Counter(definition_of[id] for id in {id for _, id in items})
    restarts = {id: _starts(each, "lvlOverride", "startOverride") for id, each in lists.items()}
    free_ids = (id for id in map(str, count(1)) if id not in lists)
    counted: dict[str, Counts] = {}
    for paragraph, id in items:
        definition = definition_of[id]
        level = int(list_level.of_paragraph(paragraph) or 0)
        if uses[definition] < 2 or not 0 <= level < LEVELS:
            continue
        counts = _next(counted.get(definition, {}), level, starts.get(definition, {}))
        counts[level] = restarts[id].pop(level, counts[level])  # a list restarts only once
        counted[definition] = counts
        own_id = next(free_ids)
        own_list = _starting_at(counts, lists[id], own_id)
        allowance.spend(sum(1 for _ in own_list.iter()))
        numbering.append(own_list)
        _move(paragraph, own_id, level)


def _starts(parent: Element, level: str, start: str) -> Counts:
    texts = {
        value_of(each, "ilvl"): value_of(each.find(f"{{*}}{start}"))
        for each in parent.iterfind(f"{{*}}{level}")
    }
    return {int(key): int(text) for key, text in texts.items() if key and text}


def _next(counts: Counts, level: int, starts: Counts) -> Counts:
    above = {each: counts.get(each, starts.get(each, 1)) for each in range(level)}
    return above | {level: counts[level] + 1 if level in counts else starts.get(level, 1)}


def _starting_at(counts: Counts, original: Element, id: str) -> Element:
    own = copy.deepcopy(original)
    own.set(etree.QName(own, "numId"), id)
    etree.strip_elements(own, "{*}startOverride")
    overrides = {value_of(each, "ilvl"): each for each in own.iterfind("{*}lvlOverride")}
    for level, number in counts.items():
        override = overrides.get(str(level))
        if override is None:
            override = add(own, "lvlOverride", ilvl=str(level))
        add(override, "startOverride", val=str(number))
    return own


def _move(paragraph: Element, list_id: str, level: int) -> None:
    settings = paragraph.find("{*}pPr")
    if settings is None:
        return
    etree.strip_elements(settings, "{*}numPr")
    membership = add(settings, "numPr")
    add(membership, "ilvl", val=str(level))
    add(membership, "numId", val=list_id)

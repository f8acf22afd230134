"""Puts Arabic and Hebrew in reading order.

Programs store such text in any order, so only the places of its letters are trusted. A page that
is mostly in those scripts is mirrored, and its lines and tables then read like any others.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from statistics import median

from cag_serve.knowledge.readers.pdf_page import Line, Word

# Distances, as shares of the text's height:
SPACE = 0.12  # in a line that has no spaces of its own
WIDE_SPACE = 0.18  # in one that has
LINE_GAP = 0.6
PHRASE_GAP = 0.8  # a wider one may part two cells

_KINDS = {"L": "L", "R": "R", "AL": "R", "EN": "0", "AN": "0", "ET": "%", "CS": ".", "ES": "-"}
# What runs from left to right within such text, by the kinds of its letters from the left.
_LATIN = r"(?:0[^RL]*?)?L(?:[^R]*[L0])?%?"
_IN_ARABIC = re.compile(rf"{_LATIN}|0+(?:\.0+)*%?")
_IN_HEBREW = re.compile(rf"{_LATIN}|%?0+(?:[.-]0+)*%?")
_AMONG_LATIN = re.compile(r"R(?:[^L]*R)?")
_CODED_LIGATURES = ("لا", "لأ", "لإ", "لآ")
_PAIRS = (("(", ")"), ("[", "]"), ("{", "}"), ("«", "»"))


def runs_leftward(text: str) -> bool:
    kinds = _kinds(text)
    return kinds.count("R") > kinds.count("L")


def has_leftward(text: str) -> bool:
    return not text.isascii() and "R" in _kinds(text)


def in_reading_order(letters: list[Word], is_mirrored: bool) -> Iterator[Word]:
    for line in _lines(letters):
        text = "".join(letter.text for letter in line)
        if not is_mirrored and not has_leftward(text):
            yield from (letter for letter in line if not letter.text.isspace())
            continue
        phrases = _phrases(_glyphs(line))
        kinds = _kinds(text)
        is_contrary = "L" in kinds and "R" not in kinds if is_mirrored else runs_leftward(text)
        if is_contrary and len(phrases) == 2:  # a list's number and its item; more are cells
            phrases.reverse()
        for phrase in phrases:
            yield from _laid_out(_as_read(phrase, is_mirrored), phrase[0].left)


def _lines(letters: list[Word]) -> list[Line]:
    """A ligature or a vowel sign may have a small box, above the line; it is given the line's."""
    lines: list[Line] = []
    tallest: list[Word] = []
    usual = median(letter.height for letter in letters) if letters else 0.0
    is_sign = [False, *(bool(unicodedata.combining(each.text[0])) for each in letters), False]
    for index, letter in enumerate(letters):
        reach = LINE_GAP * max(letter.height, tallest[-1].height) if lines else 0.0
        if any(is_sign[index : index + 3]):
            reach = max(reach, usual)
        if not lines or abs(letter.middle - tallest[-1].middle) > reach:
            lines.append([])
            tallest.append(letter)
        lines[-1].append(letter)
        tallest[-1] = max(tallest[-1], letter, key=lambda each: each.height)
    for line, model in zip(lines, tallest):
        for letter in line:
            if has_leftward(letter.text) or unicodedata.combining(letter.text[0]):
                letter.top, letter.bottom, letter.baseline = model.top, model.bottom, model.baseline
    return lines


def _glyphs(line: Line) -> list[Word]:
    """By their places. A vowel sign joins its letter, and a ligature's letters stay together."""
    glyphs: list[Word] = []
    signs = []
    for letter in line:
        if unicodedata.combining(letter.text[0]):
            signs.append(letter)
        elif glyphs and (letter.left, letter.right) == (glyphs[-1].left, glyphs[-1].right):
            glyphs[-1].text = _ligature(glyphs[-1].text, letter.text)
        else:
            glyphs.append(replace(letter))
    for sign in signs if glyphs else ():
        min(glyphs, key=lambda glyph: abs(glyph.centre - sign.centre)).text += sign.text
    return sorted(glyphs, key=lambda glyph: glyph.centre)


def _ligature(held: str, letter: str) -> str:
    """PDFium turns its letters round, unless Unicode has one code for them all."""
    is_in_order = held + letter in _CODED_LIGATURES
    return held + letter if is_in_order or not has_leftward(letter) else letter + held


def _phrases(glyphs: list[Word]) -> list[Line]:
    """With one space, as wide as the gap, between each two words."""
    phrases: list[Line] = []
    space = WIDE_SPACE if any(glyph.text.isspace() for glyph in glyphs) else SPACE
    is_spaced = False
    for glyph in glyphs:
        if glyph.text.isspace():
            is_spaced = True
            continue
        gap = glyph.left - phrases[-1][-1].right if phrases else 0.0
        if not phrases or gap > PHRASE_GAP * glyph.height:
            phrases.append([])
        elif is_spaced or gap > _least_space(phrases[-1][-1], glyph, space):
            phrases[-1].append(replace(glyph, text=" ", left=glyph.left - gap, right=glyph.left))
        phrases[-1].append(glyph)
        is_spaced = False
    for phrase in phrases:
        for glyph, after in pairwise(phrase):
            glyph.right = after.left  # letters overlap, and their widths must add up
    return phrases


def _least_space(one: Word, other: Word, space: float) -> float:
    """A letter with a vowel sign may be given only the sign's narrow box."""
    has_a_sign = any(map(unicodedata.combining, one.text + other.text))
    return (2 if has_a_sign else 1) * space * other.height


def _as_read(phrase: Line, is_mirrored: bool) -> Line:
    from_left = phrase[::-1] if is_mirrored else phrase
    kinds = _kinds("".join(glyph.text[0] for glyph in from_left))
    if "R" not in kinds and ("L" in kinds or not is_mirrored):
        return from_left
    if kinds.count("R") >= kinds.count("L") or (is_mirrored and "R" in kinds):
        return _leftward(from_left)
    read = list(from_left)
    for run in _AMONG_LATIN.finditer(kinds):
        read[run.start() : run.end()] = _leftward(from_left[run.start() : run.end()])
    return read


def _leftward(from_left: Line) -> Line:
    text = "".join(glyph.text[0] for glyph in from_left)
    is_arabic = "AL" in map(unicodedata.bidirectional, text)
    read = list(from_left)
    for run in (_IN_ARABIC if is_arabic else _IN_HEBREW).finditer(_kinds(text)):
        read[run.start() : run.end()] = reversed(from_left[run.start() : run.end()])
    read.reverse()
    _turn_brackets(read)
    return read


def _turn_brackets(read: Line) -> None:
    """Some programs store a bracket's shape, others its meaning; the spaces beside it tell."""
    texts = [" ", *(glyph.text for glyph in read), " "]
    for glyph, before, after in zip(read, texts, texts[2:]):
        for opening, closing in _PAIRS:
            if glyph.text in (opening, closing) and before[-1].isalnum() != after[0].isalnum():
                glyph.text = opening if after[0].isalnum() else closing
            elif glyph.text in (opening, closing) and before.isspace() != after.isspace():
                glyph.text = opening if before.isspace() else closing


def _laid_out(read: Line, left: float) -> Iterator[Word]:
    """In the phrase's own place, but from its start in the order of reading."""
    is_spaced = True
    for glyph in read:
        right = left + glyph.right - glyph.left
        if glyph.text != " ":
            text = unicodedata.normalize("NFKC", glyph.text) if has_leftward(glyph.text) else None
            yield replace(
                glyph, text=text or glyph.text, left=left, right=right, is_spaced=is_spaced
            )
        is_spaced = glyph.text == " "
        left = right


def _kinds(text: str) -> str:
    return "".join(_KINDS.get(unicodedata.bidirectional(each), " ") for each in text)

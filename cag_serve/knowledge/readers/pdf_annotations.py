"""What lies on top of a PDF's page: filled form fields, text boxes and links."""

import math
from collections.abc import Callable, Iterator
from ctypes import POINTER, c_ushort, cast, create_string_buffer
from dataclasses import replace
from itertools import groupby
from typing import Any

from pypdfium2 import PdfMatrix, raw

from cag_serve.knowledge.readers import marks
from cag_serve.knowledge.readers.hyphens import BREAK
from cag_serve.knowledge.readers.pdf_covered import Covers
from cag_serve.knowledge.readers.pdf_page import Word, annotations, placed

_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_CHOICES = (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)


def field_values(pdf: Any, page: Any, matrix: PdfMatrix, covers: Covers) -> Iterator[Word]:
    """A form without fields is filled in with text boxes."""
    values = [
        (_string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents"), box)
        for annotation, box in annotations(page, raw.FPDF_ANNOT_FREETEXT)
    ]
    for field, box in annotations(page, raw.FPDF_ANNOT_WIDGET) if pdf.formenv else ():
        value = _shown_value(pdf.formenv, field)
        if value and not covers.hide_field(field, box):
            values.append((value, box))
    for value, box in values:
        if text := " ".join(value.split()):
            # It has no baseline, so nothing counts as raised beside it.
            yield replace(placed(text, box, matrix), baseline=math.nan)


def add_links(pdf: Any, page: Any, matrix: PdfMatrix, words: list[Word]) -> None:
    """Writes each link's address once, after its last word, unless the page shows it."""
    addresses: dict[Word, str] = {}
    for annotation, box in annotations(page, raw.FPDF_ANNOT_LINK):
        place = placed("", box, matrix)
        action = raw.FPDFLink_GetAction(raw.FPDFAnnot_GetLink(annotation))
        if size := raw.FPDFAction_GetURIPath(pdf, action, None, 0):
            buffer = create_string_buffer(size)
            raw.FPDFAction_GetURIPath(pdf, action, buffer, size)
            under = (word for word in words if _is_under(word, place))
            addresses |= dict.fromkeys(under, buffer.value.decode(errors="replace"))
    if not addresses:
        return
    shown = "".join(word.text for word in words).replace(BREAK, "-")
    for address, linked in groupby(words, addresses.get):  # a link that wraps has several parts
        *_, last = linked
        if address and marks.link(shown, address) != shown and not last.text.endswith(BREAK):
            stem = last.text.rstrip(".,;:")
            last.text = f"{stem} ({address}){last.text[len(stem) :]}"


def _is_under(word: Word, place: Word) -> bool:
    return place.top <= word.middle <= place.bottom and place.left <= word.centre <= place.right


def _shown_value(form: Any, field: Any) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, field)
    if kind in _TICKED:
        return "[x]" if raw.FPDFAnnot_IsChecked(form, field) else "[ ]"
    if kind in _CHOICES:
        options = range(raw.FPDFAnnot_GetOptionCount(form, field))
        chosen = [each for each in options if raw.FPDFAnnot_IsOptionSelected(form, field, each)]
        labels = [_string(raw.FPDFAnnot_GetOptionLabel, form, field, each) for each in chosen]
        return ", ".join(labels) or _string(raw.FPDFAnnot_GetFormFieldValue, form, field)
    is_password = raw.FPDFAnnot_GetFormFieldFlags(form, field) & raw.FPDF_FORMFLAG_TEXT_PASSWORD
    if kind == raw.FPDF_FORMFIELD_TEXTFIELD and not is_password:
        return _string(raw.FPDFAnnot_GetFormFieldValue, form, field)
    return ""


def _string(getter: Callable[..., int], *args: Any) -> str:
    size = getter(*args, None, 0)
    buffer = create_string_buffer(size)
    getter(*args, cast(buffer, POINTER(c_ushort)), size)
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0")

"""Writes what the converter finds in a Word or PowerPoint file as Markdown."""

import textwrap
from collections.abc import Iterator

import anydoc
from anydoc import Block, CellSlot, Inline

from cag_serve.knowledge.readers import marks, tables
from cag_serve.knowledge.readers.cells import Row, cell_of, parted
from cag_serve.knowledge.readers.content import Allowance


class OfficeWriter:
    """Of one document. The converter's own Markdown leaves merged cells empty."""

    def __init__(self, document: anydoc.Document, allowance: Allowance) -> None:
        self._document = document
        self._allowance = allowance
        self._notes = {note.id: note for note in document.notes}
        self._note_numbers: dict[str, int] = {}
        self._due_notes: list[str] = []

    def markdown(self) -> str:
        """A footnote follows its paragraph, so that both fall in one chunk."""
        pieces = []
        for block in self._document.blocks:
            pieces.append(self._block(block))
            while self._due_notes:
                id = self._due_notes.pop(0)
                text = self._blocks(self._notes[id].blocks)
                pieces.append(f"[^{self._note_numbers[id]}]: {text}")
        return "\n\n".join(filter(None, pieces))

    def _blocks(self, blocks: list[Block], gap: str = "\n\n") -> str:
        return gap.join(filter(None, map(self._block, blocks)))

    def _block(self, block: Block) -> str:
        if block.list:
            return "\n".join(self._items(block.list))
        if block.table:
            return self._table(block.table)
        if block.kind == "code_block":
            return f"```\n{block.text}\n```"
        text = (block.text or self._inlines(block.content or [])).strip()
        if block.level and text:
            return f"{'#' * block.level} {' '.join(text.split())}"
        return text or self._blocks(block.blocks or [])

    def _items(self, items: anydoc.List) -> Iterator[str]:
        for number, item in enumerate(items.items, items.start):
            text = self._blocks(item.blocks, gap="\n")
            if text and items.marker == "bullet" and item.blocks[0].list:
                yield text  # the converter's stand-in for a level that the document skips
            elif text:
                marker = item.marker_label or marks.list_marker(items.marker, number)
                yield f"{marker} {textwrap.indent(text, '  ').lstrip()}"

    def _table(self, table: anydoc.Table) -> str:
        cells = [slot.cell for row in table.grid for slot in row if slot.cell]
        is_one_column = all(len(row) == 1 for row in table.grid)
        is_a_frame = is_one_column and (len(cells) == 1 or any(len(c.blocks) > 1 for c in cells))
        if table.kind == "layout" or is_a_frame:
            return self._blocks([block for cell in cells for block in cell.blocks])
        rows: list[Row] = []
        for slots in table.grid:
            row: Row = {}
            rows.append(row)
            for column, slot in enumerate(slots):
                if slot.cell:
                    blocks = slot.cell.blocks
                    text = self._blocks(blocks)
                    if len(rows) > 1:  # a header's lines are one name
                        text = parted(text.replace("\n", "\n\n"))
                    cell = cell_of(text, _is_bold(blocks))
                else:
                    cell = rows[slot.origin_row or 0].get(slot.origin_col or 0)
                if cell:
                    row[column] = cell
        return tables.as_markdown([row for row in rows if row], self._allowance)

    def _inlines(self, inlines: list[Inline]) -> str:
        return "".join(map(self._inline, inlines))

    def _inline(self, inline: Inline) -> str:
        if inline.target:
            address = "" if inline.target.kind == "anchor" else inline.target.value
            self._allowance.spend(len(address))
            return marks.link(self._inlines(inline.content or []), address)
        if inline.note_id in self._notes:
            if inline.note_id not in self._note_numbers:
                self._note_numbers[inline.note_id] = len(self._note_numbers) + 1
                self._due_notes.append(inline.note_id)
            return f"[^{self._note_numbers[inline.note_id]}]"
        if inline.kind == "checkbox":
            return "[x] " if inline.checked else "[ ] "
        if inline.kind == "line_break":
            return "\n"
        text = inline.text or ""
        return marks.struck(text) if inline.style and inline.style.strike else text


def plain_text(slot: CellSlot) -> str:
    blocks = slot.cell.blocks if slot.cell else []
    return "".join(inline.text or "" for block in blocks for inline in block.content or [])


def _is_bold(blocks: list[Block]) -> bool:
    inlines = [inline for block in blocks for inline in block.content or []]
    styles = [each.style for each in inlines if each.style and (each.text or "").strip()]
    return bool(styles) and all(style.bold for style in styles)

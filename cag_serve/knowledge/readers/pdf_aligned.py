"""Tables that a PDF sets without lines between the columns."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from cag_serve.knowledge.readers.cells import Cell, Row, has_figures
from cag_serve.knowledge.readers.pdf_page import Line, Word, text_of
from cag_serve.knowledge.readers.pdf_ruled import PageTable, unwrapped

LEAST_COLUMNS = 3  # with two, a line reads well as it is
LEAST_ROWS = 2
# Distances, as shares of the text's height:
COLUMN_GAP = 0.8
ROW_GAP = 2.0  # at the most
WRAP_GAP = 0.5  # between two lines of one cell, at the most
OFF_CENTRE = 1.0  # a group's name over its columns, at the most
FLUSH = 0.2
LARGER = 1.15  # a heading's height, at the least
MAX_HEADER_LINES = 4  # of one cell

Extents = dict[int, tuple[float, float]]  # each column's left and right

PADDING = 0.1  # the least by which rows stand further apart than lines, as a share of a line

Placement = dict[int, Word]  # a line's phrases, by column
Stacks = dict[int, list[Word]]  # a row's phrases, by column, from the top


def aligned_tables(lines: list[Line]) -> Iterator[PageTable]:
    phrases = [_phrases(line) for line in lines]
    start = 0
    last_end = 0
    while start < len(lines):
        placements = _first_row(phrases, start)
        extents: Extents = {}
        for placement in placements:
            _widen(extents, placement)
        lefts = [left for left, _ in extents.values()]
        placements = _with_rows_under(placements, extents, phrases, start)
        if sum(len(row) > 1 for row in _rows_of(placements)) < LEAST_ROWS:
            start += max(1, len(placements) - LEAST_ROWS)
            continue
        end = start + len(placements)
        rows = _rows_of(placements)
        groups = (
            _groups(phrases[start - 1], phrases[start][0], rows[0], extents)
            if start > last_end
            else {}
        )
        if groups:
            rows.insert(0, groups)
            start -= 1
        words = [word for line in lines[start:end] for word in line]
        yield PageTable(rows, words, lefts)
        start = last_end = end


def _phrases(line: Line) -> list[Word]:
    groups = [[line[0]]]
    for before, word in pairwise(line):
        if word.left - before.right > COLUMN_GAP * max(before.height, word.height):
            groups.append([])
        groups[-1].append(word)
    return [
        Word(text_of(group), group[0].left, group[0].top, group[-1].right, group[0].bottom)
        for group in groups
    ]


def _first_row(phrases: list[list[Word]], start: int) -> list[Placement]:
    """One line, or more where its cells wrap. Empty if no table can start here."""
    placements: list[Placement] = []
    stacks: list[list[Word]] = []
    for index in range(start, len(phrases)):
        first, *others = line = phrases[index]
        if stacks and _wraps(stacks, first):
            stacks[-1].append(first)
        elif not stacks or _starts_a_cell(stacks, first):
            stacks.append([first])
        else:
            break
        placements.append(dict(enumerate(line, len(stacks))))
        stacks += [[phrase] for phrase in others]
    if len(stacks) < LEAST_COLUMNS - 1:
        return []
    # A line that stands higher than all beside it is a title.
    is_title = stacks[0][0].middle < min(stack[0].top for stack in stacks[1:])
    return [] if is_title else placements


def _wraps(stacks: list[list[Word]], phrase: Word) -> bool:
    *before, stack = stacks
    if before and phrase.left < _right(before[-1]):
        return False
    above = stack[-1]
    is_under = phrase.left < above.right and above.left < phrase.right
    is_next = above.middle < phrase.top < above.bottom + WRAP_GAP * above.height
    return is_under and is_next and len(stack) < MAX_HEADER_LINES


def _starts_a_cell(stacks: list[list[Word]], phrase: Word) -> bool:
    right = _right(stacks[-1])
    bottom = max(stack[-1].bottom for stack in stacks)
    highest = bottom - (MAX_HEADER_LINES + 1) * phrase.height
    return phrase.left > right + COLUMN_GAP * phrase.height and highest < phrase.middle < bottom


def _right(stack: list[Word]) -> float:
    return max(phrase.right for phrase in stack)


def _with_rows_under(
    first_row: list[Placement], extents: Extents, phrases: list[list[Word]], start: int
) -> list[Placement]:
    """Takes the lines whose phrases each stand in one of the columns, and widens those."""
    if not first_row:
        return []
    placements = list(first_row)
    names = [phrase for placement in first_row for phrase in placement.values()]
    height = max(name.height for name in names)
    bottom = max(name.bottom for name in names)
    for index in range(start + len(first_row), len(phrases)):
        line = phrases[index]
        # A cell that is centred in its row starts lower than the wrapped one after it.
        top = min(each[0].top for each in phrases[index : index + 2])
        is_near = names[0].top < line[0].middle and top < bottom + ROW_GAP * height
        if not is_near or _is_a_heading(line, height):
            break
        if 0 not in extents and line[0].right < extents[1][0]:  # under an empty corner
            extents[0] = (line[0].left, line[0].right)
        placement = _placed(line, dict(sorted(extents.items())))
        if placement is None:
            break
        _widen(extents, placement)
        placements.append(placement)
        bottom = max(bottom, line[0].bottom)
    while len(placements) > 1 and placements[-1].keys() == {min(extents)}:
        placements.pop()  # a short line under the table
    # The wide spaces of justified prose leave no gutter.
    spans = pairwise(extents[column] for column in sorted(extents))
    has_gutters = all(right < left for (_, right), (left, _) in spans)
    used = set().union(*placements)
    return placements if has_gutters and len(used) >= LEAST_COLUMNS else []


def _widen(extents: Extents, placement: Placement) -> None:
    for column, phrase in placement.items():
        left, right = extents.get(column, (phrase.left, phrase.right))
        extents[column] = (min(left, phrase.left), max(right, phrase.right))


def _is_a_heading(line: list[Word], height: float) -> bool:
    return len(line) == 1 and line[0].height > LARGER * height and line[0].text[0].isalnum()


def _groups(above: list[Word], word: Word, header: Row, extents: Extents) -> Row:
    """The line above a header may name groups of its columns."""
    if has_figures(header) or not -word.height < word.top - above[0].bottom < ROW_GAP * word.height:
        return {}
    return _over_rounds(above, header) or _over_columns(above, extents)


def _over_rounds(above: list[Word], header: Row) -> Row:
    """Where a header repeats its names, each round of them is a group."""
    uses = Counter(cell.text for cell in header.values())
    columns = [column for column, cell in header.items() if uses[cell.text] > 1]
    rounds = max(uses.values())
    if rounds == 1 or len(above) not in (rounds, rounds + 1) or len(columns) % rounds:
        return {}
    cells = [Cell(phrase.text) for phrase in above]
    corner = {columns[0] - 1: cells.pop(0)} if len(above) > rounds else {}
    width = len(columns) // rounds
    return corner | {column: cells[index // width] for index, column in enumerate(columns)}


def _over_columns(above: list[Word], extents: Extents) -> Row:
    """Each name starts where a column does, or else each is centred over its columns."""
    if not 1 < len(above) < len(extents) - 1:
        return {}
    starts = [
        column
        for name in above
        for column, (left, _) in extents.items()
        if abs(left - name.left) < FLUSH * name.height
    ]
    if len(starts) != len(above):
        starts = _centred_starts(above, extents)
    spans = [range(left, right) for left, right in pairwise([*starts, max(extents) + 1])]
    cells = [Cell(name.text) for name in above]
    return {column: cell for cell, span in zip(cells, spans) for column in span}


def _centred_starts(above: list[Word], extents: Extents) -> list[int]:
    starts: list[int] = []
    last = max(extents)
    for name in reversed(above):
        if last not in extents:
            return []
        offsets = {
            column: abs((left + extents[last][1]) / 2 - name.centre)
            for column, (left, _) in extents.items()
            if column <= last
        }
        nearest = min(offsets, key=offsets.__getitem__)
        if offsets[nearest] > OFF_CENTRE * name.height:
            return []
        starts.insert(0, nearest)
        last = nearest - 1
    return starts


def _placed(line: list[Word], extents: Extents) -> Placement | None:
    under = [
        [column for column, (left, right) in extents.items() if p.left < right and left < p.right]
        for p in line
    ]
    if len(line) == len(extents):
        # A number set to the right may not reach under its heading.
        is_in_order = all(found in ([], [column]) for found, column in zip(under, extents))
        return dict(zip(extents, line)) if is_in_order else None
    row = {found[0]: phrase for found, phrase in zip(under, line) if len(found) == 1}
    return row if len(row) == len(line) else None


def _rows_of(placements: list[Placement]) -> list[Row]:
    """A wrapped cell is drawn whole, before the cell beside it."""
    sweeps = _sweeps(placements)
    gaps = [_top(lower) - _bottom(upper) for upper, lower in pairwise(sweeps)]
    row_gap = min(gaps, default=0.0)
    return [
        {column: Cell(unwrapped([each.text for each in stack])) for column, stack in row.items()}
        for sweep in sweeps
        for row in _parted(sweep, row_gap)
    ]


def _sweeps(placements: list[Placement]) -> list[Stacks]:
    """Each runs from left to right."""
    sweeps: list[Stacks] = []
    for placement in placements:
        if not sweeps or not _goes_on(sweeps[-1], placement):
            sweeps.append({})
        for column, phrase in placement.items():
            sweeps[-1].setdefault(column, []).append(phrase)
    return sweeps


def _goes_on(sweep: Stacks, placement: Placement) -> bool:
    column = min(placement)
    phrase = placement[column]
    if sweep.keys() == {column}:
        return True
    if len(placement) == 1 and column in sweep and column != min(sweep):
        return any(map(str.isalpha, sweep[column][-1].text + phrase.text))  # numbers do not wrap
    return column >= max(sweep) and phrase.top < _bottom(sweep) - PADDING * phrase.height


def _parted(sweep: Stacks, row_gap: float) -> list[Stacks]:
    """The first column's upper lines may be rows of their own, with no values."""
    first, *others = sweep
    stack = sweep[first]
    beside = min((sweep[column][0].middle for column in others), default=stack[-1].bottom)
    cells = [[stack[0]]]
    for upper, lower in pairwise(stack):
        is_close = lower.top - upper.bottom < row_gap - PADDING * upper.height
        if not is_close and upper.bottom <= beside:
            cells.append([])
        cells[-1].append(lower)
    return [*({first: cell} for cell in cells[:-1]), sweep | {first: cells[-1]}]


def _top(sweep: Stacks) -> float:
    return min(stack[0].top for stack in sweep.values())


def _bottom(sweep: Stacks) -> float:
    return max(stack[-1].bottom for stack in sweep.values())

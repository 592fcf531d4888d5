"""Telling apart the tables that share a sheet, one under another or side by side."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice, takewhile

from thinkact.text import counted, one_line
from thinkact.tools.sql.files.cell_kinds import (
    YEAR,
    cell_kind,
    column_kinds,
    counts_up,
    filled,
    has_numbers_for_names,
)
from thinkact.tools.sql.files.header import RULED_LINE
from thinkact.tools.sql.files.sheet import Area, BadFile, Row, RowsFrom, cell_text

_MAX_TABLES = 100
_MAX_ALIKE = 12
"""With more of them, the same header under new headings marks the sections of one table."""
_BLOCK_ROWS = 30
_SAMPLED_ROWS = 1000
_STRAY_VALUE = re.compile(r"[-–—.…*\s]+|#.+|[<>~≈]? ?\d{1,3}([.,]\d+)? ?[^\W\d]*\.?")
"""What stands among numbers and is no name: dots, an error, or an amount such as 12 kg."""
_NEXT_PAGE = re.compile(
    r"(?i)\b(page|página|pagina|seite|sheet|стр\w*|лист)\W*\d|\d\W*(页|頁|ページ)"
    r"|\b(continu|cont\b|продолж|fortsetz|suite\b)|续|續"
)


def find_tables(
    rows: RowsFrom, area: Area, merged_columns: Collection[int] = ()
) -> tuple[list[Area], list[str]]:
    """Cut the area into one for each table, with its titles. Also lists what is in doubt."""
    tables: list[Area] = []
    doubts: list[str] = []
    for band in _stacked(rows, area, doubts):
        pieces = _side_by_side(rows, band, merged_columns, doubts)
        for piece in pieces:
            tables += _stacked(rows, piece, doubts) if len(pieces) > 1 else [piece]
        if len(tables) > _MAX_TABLES:
            raise BadFile(f"it seems to hold over {_MAX_TABLES} tables. Give the range of each")
    return tables, list(dict.fromkeys(doubts))


def may_be_header(row: Row) -> bool:
    """Whether it has names, and no numbers but years."""
    return filled(row) > 1 and all(
        cell_kind(cell) != "number" or YEAR.fullmatch(cell) for cell in row
    )


@dataclass
class _Block:
    """Rows from one that follows a gap and may be a header, up to the next such row."""

    top: int
    """Where the gap begins."""
    headings: list[str] = field(default_factory=list)
    """The lone cells in the gap."""
    follows_blank_row: bool = False
    sample: list[Row] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.header: list[Row] = []
        self.body: list[Row] = []
        self.kinds: dict[int, str] = {}

    def analyse(self) -> "_Block":
        width = max(map(len, self.sample), default=0)
        rows: list[Row] = [[*row, *[""] * (width - len(row))] for row in self.sample]
        self.kinds = column_kinds(rows)

        def has_no_values(row: Row) -> bool:
            years = has_numbers_for_names(row, rows[-1]) and sum(map(str.isdigit, row)) > 1
            return years or all(cell_kind(row[at]) != kind for at, kind in self.kinds.items())

        self.header = list(takewhile(has_no_values, rows)) if self.kinds else rows[:1]
        self.body = rows[len(self.header) :]
        return self

    @property
    def columns(self) -> set[int]:
        return {at for row in self.sample for at, cell in enumerate(row) if cell}


def _blocks(rows: RowsFrom, area: Area) -> Iterator[_Block]:
    block, gap = _Block(area.top), None
    for index, cells in enumerate(area.cells(rows), area.top):
        is_wide = len(cells) - cells.count("") > 1
        if is_wide and gap is None and len(block.sample) >= _BLOCK_ROWS:
            continue
        row = [cell_text(cell).strip() for cell in cells]
        text = "".join(row)
        if re.fullmatch(RULED_LINE, text):
            continue
        # "Printed:, 5 May" is a title, and not a row of a table.
        is_title = filled(row) == 2 and next(filter(None, row)).endswith((":", "："))
        if filled(row) < 2 or is_title:
            gap = gap or _Block(index)
            if text:
                gap.headings = [*gap.headings[-9:], one_line(" ".join(row))]
            elif not gap.follows_blank_row and block.sample:
                gap = _Block(index, follows_blank_row=True)  # The rest were footnotes.
            continue
        if gap and not block.sample:
            block.headings = gap.headings
        elif gap and may_be_header(row):
            yield block.analyse()
            block = gap
        gap = None
        if len(block.sample) < _BLOCK_ROWS:
            block.sample.append(row)
    yield block.analyse()


def _stacked(rows: RowsFrom, area: Area, doubts: list[str]) -> list[Area]:
    blocks = _blocks(rows, area)
    table = next(blocks)
    starts: list[int] = []
    alike: list[_Block] = []
    are_all_titled = True
    for block in blocks:
        if not _is_table(table, block):
            # So far there were only titles, or a header that stands apart from its rows.
            joined = replace(table, sample=[*table.sample, *block.sample][-_BLOCK_ROWS:])
            table = block if _names_its_values(block) else joined.analyse()
        elif _repeats_header(block, table):
            if _has_new_heading(block, table):
                alike.append(block)
                are_all_titled = are_all_titled and bool(table.headings)
        elif _is_another_table(block, table):
            starts.append(block.top)
            table = block
    if len(alike) < _MAX_ALIKE and are_all_titled:
        starts = sorted([*starts, *(block.top for block in alike)])
    elif alike:
        doubts.append(
            f"its header is repeated under {counted(len(alike), 'other heading')}, such as "
            f"{one_line(alike[0].headings[-1], 30)!r}: all are read as one table"
        )
    edges = zip([area.top, *starts], [*starts, area.bottom], strict=True)
    return [replace(area, top=top, bottom=bottom) for top, bottom in edges]


def _is_table(block: _Block, following: _Block) -> bool:
    """Whether it is a table, and not such facts as "Account, 123" above one."""
    if len(block.sample) >= _BLOCK_ROWS or len(block.columns) >= len(following.columns):
        return len(block.body) > 1 or (len(block.kinds) > 1 and bool(block.header and block.body))
    if not block.kinds:
        return len(block.columns) > 2 and len(block.body) > 3
    columns = ([cell_kind(row[at]) for row in block.body] for at in block.kinds)
    values = sum(filled(kinds) for kinds in columns if "text" not in kinds)
    return bool(block.header) and values > 1


def _names_its_values(block: _Block) -> bool:
    """Whether most columns of numbers or dates have a name of their own above them."""
    names = [" ".join(row[at] for row in block.header).strip() for at in block.kinds]
    words = {name for name in names if cell_kind(name) and not _STRAY_VALUE.fullmatch(name)}
    return bool(block.body) and len(words) > len(names) / 2


def _repeats_header(block: _Block, table: _Block) -> bool:
    def names(row: Row) -> list[str]:
        return ["".join(cell.casefold().split()) for cell in row if cell]

    known = [names(row) for row in table.header]
    return names(block.sample[0]) in known and (
        not block.header or names(block.header[-1]) in known
    )


def _has_new_heading(block: _Block, table: _Block) -> bool:
    """Whether a repeated header begins another table, such as the next year's, and not a page."""
    return (
        bool(block.headings and block.body)
        and set(block.headings).isdisjoint(table.headings[-1:])
        and not any(map(_NEXT_PAGE.search, block.headings))
    )


def _is_another_table(block: _Block, table: _Block) -> bool:
    first = block.sample[0]
    # A word such as "pending" in place of a number is no header if other rows have it too.
    others = [*table.body, *block.body]
    words = [(at, cell) for at, cell in enumerate(first) if cell and at in table.kinds]
    if any(cell in row[at : at + 1] for at, cell in words for row in others):
        return False
    if len(block.kinds) == 1 and block.kinds == table.kinds:
        # One word tells little, so it must be written as names are: "Ann, absent" is not.
        is_written_alike = _has_one_case(first) or not all(map(_has_one_case, table.header))
        is_apart = block.follows_blank_row and (bool(block.headings) or is_written_alike)
        return is_apart and _names_its_values(block)
    if block.kinds:
        return _names_its_values(block)
    if len(block.body) < 2 or not block.follows_blank_row or filled(first) < len(block.columns):
        return False
    has_words_for_values = any(
        len({row[at] for row in block.sample if cell_kind(row[at]) == "text"}) > 2
        for at in table.kinds.keys() & block.columns
        if all(at < len(row) for row in block.sample)
    )
    return has_words_for_values or not block.columns <= table.columns


def _has_one_case(row: Row) -> bool:
    return not (any(cell[:1].isupper() for cell in row) and any(cell[:1].islower() for cell in row))


def _side_by_side(
    rows: RowsFrom, area: Area, merged_columns: Collection[int], doubts: list[str]
) -> list[Area]:
    """Cut at the empty columns that part two tables. Many only space out a single one."""
    cells = list(islice(area.cells(rows), _SAMPLED_ROWS))
    wide = [row for row in cells if len(row) - row.count("") > 1]
    used = {at for row in wide for at, cell in enumerate(row) if cell != ""}
    used |= {column - area.left for column in merged_columns}
    starts = sorted(at for at in used if at - 1 not in used)
    if len(starts) < 2:
        return [area]
    width = max(map(len, wide), default=0)
    sample = [[*map(cell_text, row), *[""] * (width - len(row))] for row in cells]
    cuts = [starts[0]]
    for start, end in zip(starts[1:], [*starts[2:], width], strict=True):
        left = _runs([row[cuts[-1] : start] for row in sample])
        right = _runs([row[start:end] for row in sample])
        if not (left and right and all(map(_stands_alone, right.values()))):
            continue
        (left_top, left_rows), (right_top, right_rows) = min(left.items()), min(right.items())
        left_end, right_end = (max(runs) + len(runs[max(runs)]) for runs in (left, right))
        is_out_of_line = left_end != right_end or abs(left_top - right_top) > 1
        if is_out_of_line or left_rows[0][0] == right_rows[0][0]:
            cuts.append(start)
        elif column_kinds(left_rows) and column_kinds(right_rows):
            doubts.append(
                f"the columns from {one_line(right_rows[0][0], 30)!r} on stand apart: "
                "they may be a second table, with rows of its own"
            )
    edges = [area.left + cut for cut in cuts[1:]]
    sides = zip([area.left, *edges], [*edges, area.right], strict=True)
    return [replace(area, left=left, right=right) for left, right in sides]


def _runs(rows: Sequence[Row]) -> dict[int, list[Row]]:
    """Find the unbroken runs of rows with several cells, by the index of their first."""
    groups = groupby(enumerate(rows), key=lambda item: filled(item[1]) > 1)
    runs = (list(group) for is_wide, group in groups if is_wide)
    return {run[0][0]: [row for _, row in run] for run in runs}


def _stands_alone(rows: list[Row]) -> bool:
    """Whether the rows have a header, and a first column that tells what each row is about."""
    labels = [row[0] for row in rows[1:] if row[0]]
    is_labelled = counts_up(labels) or all(cell_kind(label) != "number" for label in labels[1:])
    is_labelled = is_labelled or all(map(YEAR.fullmatch, labels))
    return len(labels) > 1 and is_labelled and may_be_header(rows[0])

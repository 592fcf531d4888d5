"""Several waiting calls as one table. Nothing in it is shortened that a person agrees to."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from thinkact.provenance.source import Source, grouped
from thinkact.text import counted, one_line, printable_json
from thinkact.views.call_text import file_text

Rows = Mapping[int, dict[str, Any]]
"""The questions about waiting calls, by the number of their row."""

_HEADINGS = {
    "approval": "Waiting for approval",
    "repeat": "May be repeats, so asked about one by one",
    "unknown_outcome": "May or may not have taken effect, so asked about one by one",
}
# A doubtful figure is common, and with the same mark it would drown out a doubtful recipient.
_DOUBT, _DOUBTFUL_FIGURE, _ATTACHMENT = "!", "?", "+"
_MIN_COLUMN, _GAP = 16, 2
_MAX_VALUES = 5


def batch_lines(
    rows: Rows, width: int, ids: Mapping[str, str] | None = None
) -> Iterator[tuple[str, str]]:
    """Yield text and its style. `ids` adds a column: what to show for each call's id.

    What holds for many rows comes under them, where it is still on the screen at the prompt.
    """
    parts: dict[tuple[str, str], dict[int, dict[str, Any]]] = defaultdict(dict)
    for number, question in rows.items():
        parts[question["reason"], question["tool"]][number] = question
    for (reason, tool), part in parts.items():
        yield f"{_HEADINGS[reason]}: {counted(len(part), 'call')} of {tool}.", "yellow"
        shown = {number: _as_shown(question["arguments"]) for number, question in part.items()}
        common = _common(list(shown.values()))
        names = dict.fromkeys(name for row in shown.values() for name in row if name not in common)
        yield from _highlighted(_table(part, shown, list(names), width, ids))
        if common:
            yield f"The same in all {len(part):,}:", "yellow"
            yield "\n".join(f"  {name}: {value}" for name, value in common.items()), ""
    notes = [*_file_notes(rows), *_source_notes(rows)]
    if notes:
        order = [" ", _ATTACHMENT, _DOUBTFUL_FIGURE, _DOUBT]
        yield "Files, and where the values came from:", "yellow"
        yield from _highlighted(sorted(notes, key=lambda note: order.index(note[0])))


def rows_text(numbers: Iterable[int]) -> str:
    """Such as "rows 3,7-9", which is also how a person names them."""
    ordered = sorted(set(numbers))
    runs = [list(run) for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])]
    ranges = (f"{run[0][1]}-{run[-1][1]}" if run[1:] else str(run[0][1]) for run in runs)
    return f"{'row' if len(ordered) == 1 else 'rows'} {','.join(ranges)}"


def _as_shown(arguments: dict[str, Any]) -> dict[str, str]:
    """As JSON, in which no text can pass for another cell, row or type."""
    return {printable_json(name)[1:-1]: printable_json(value) for name, value in arguments.items()}


def _common(rows: Sequence[dict[str, str]]) -> dict[str, str]:
    first, *others = rows
    same = (name for name in first if others and all(r.get(name) == first[name] for r in others))
    return {name: first[name] for name in same}


def _table(
    rows: Rows,
    shown: Mapping[int, dict[str, str]],
    names: list[str],
    width: int,
    ids: Mapping[str, str] | None,
) -> list[str]:
    digits = len(str(max(rows)))
    labels = {"#".rjust(digits + 2): [f"{_marks(q):2}{n:>{digits}}" for n, q in rows.items()]}
    if ids:
        labels["id"] = [one_line(ids[question["call_id"]]) for question in rows.values()]
    columns = {name: [row.get(name, "") for row in shown.values()] for name in names}
    taken = sum(_widest(name, cells) + _GAP for name, cells in labels.items())
    needed = sum(min(_widest(name, cells), _MIN_COLUMN) + _GAP for name, cells in columns.items())
    unbroken = _kept_on_one_line(columns, spare=width - taken - needed)
    if taken + needed > width:  # Too many to stand side by side, so each gets a line.
        stacked = (
            [f"{name}: {row[name]}" for name in names if name in row] for row in shown.values()
        )
        columns = {"arguments": ["\n".join(lines) for lines in stacked]}
    table = Table(
        *(Column(Text(name), no_wrap=True) for name in labels),
        *(Column(Text(name), overflow="fold", no_wrap=name in unbroken) for name in columns),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=(0, 1, 0, 0),
        pad_edge=False,
    )
    for cells in zip(*labels.values(), *columns.values(), strict=True):
        table.add_row(*map(Text, cells))
    text = io.StringIO()
    # Rich would drop a column that has no room.
    Console(file=text, width=max(width, taken + 2 * _MIN_COLUMN), color_system=None).print(table)
    return [line.rstrip() for line in text.getvalue().split("\n")[:-1]]


def _kept_on_one_line(columns: Mapping[str, list[str]], spare: int) -> set[str]:
    """Give the spare room to values without spaces, such as addresses, which wrap badly."""
    kept = set()
    for name, cells in columns.items():
        more = max(_widest(name, cells) - _MIN_COLUMN, 0)
        if more <= spare and not any(" " in cell for cell in cells):
            kept.add(name)
            spare -= more
    return kept


def _widest(name: str, cells: list[str]) -> int:
    return max(map(cell_len, (name, *cells)))


def _marks(question: dict[str, Any]) -> str:
    uses = {file["use"] for file in question.get("files", ())}
    marks = {*map(_mark_of, question["sources"]), _DOUBT if "overwrite" in uses else " "}
    gravest = next(mark for mark in (_DOUBT, _DOUBTFUL_FIGURE, " ") if mark in marks)
    return gravest + (_ATTACHMENT if "attach" in uses else "")


def _mark_of(source: Source) -> str:
    if not source["doubtful"]:
        return " "
    return _DOUBTFUL_FIGURE if source["kind"] == "figure" else _DOUBT


def _file_notes(rows: Rows) -> Iterator[str]:
    numbers = defaultdict(list)
    for number, question in rows.items():
        for file in question.get("files", ()):
            numbers[file["use"], file_text(file)].append(number)
    for (use, text), found_in in numbers.items():
        mark = {"overwrite": _DOUBT, "attach": _ATTACHMENT}.get(use, " ")
        yield f"{mark} {rows_text(found_in)}: {text}"


def _source_notes(rows: Rows) -> Iterator[str]:
    """A line for each argument and place. The values are in the table, so a few are enough."""
    numbers: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    values: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for number, question in rows.items():
        for source, found in grouped(question["sources"]):
            key = one_line(source["argument"]), one_line(source["where"]), _mark_of(source)
            numbers[key].append(number)
            values[key] += found
    for key, found_in in numbers.items():
        argument, where, mark = key
        if mark != " ":
            distinct = list(dict.fromkeys(values[key]))
            listed = ", ".join(map(printable_json, distinct[:_MAX_VALUES]))
            more = f" and {len(distinct) - _MAX_VALUES:,} more" if distinct[_MAX_VALUES:] else ""
            yield f"{mark} {rows_text(found_in)}: {argument} {listed}{more}: {where} (doubtful)"
        else:
            yield f"  {rows_text(found_in)}: {argument}: {where}"


def _highlighted(lines: list[str]) -> Iterator[tuple[str, str]]:
    for is_doubtful, run in groupby(lines, lambda line: line.startswith(_DOUBT)):
        yield "\n".join(run), "bold yellow" if is_doubtful else ""

"""Fetching a result's first rows, and writing them out for the model."""

import json
import re
import time
from typing import Any

from thinkact.protocols.step import NO_ROWS, ONE_ROW, ROWS_HEAD
from thinkact.text import counted, shorten
from thinkact.tools.sql.catalog import Rows

MOST_ROWS = 50
_MOST_CHARS = 4000
_CELL_CHARS = 200
COUNTED_ROWS = 100_000
_COUNTING_SECONDS = 2


def gather(cursor: Any, most_rows: int) -> Rows:
    """From a DB-API cursor. The rows that are not kept are counted, if that is quick."""
    rows = list(cursor.fetchmany(most_rows))
    result = Rows([each[0] for each in cursor.description or ()], rows, len(rows))
    deadline = time.monotonic() + _COUNTING_SECONDS
    while len(rows) == most_rows and (more := cursor.fetchmany(100)):
        result.total += len(more)
        if result.total > COUNTED_ROWS or time.monotonic() > deadline:
            result.total_is_exact = False
            break
    return result


def written(result: Rows) -> str:
    header = " | ".join(result.columns)
    if not result.rows:
        return f"{NO_ROWS} (columns: {header})" if header else NO_ROWS
    if result.total == 1:
        # Small models take a lone number under a heading for the count of rows.
        room = max(_CELL_CHARS, _MOST_CHARS // len(result.columns))
        pairs = zip(result.columns, result.rows[0], strict=True)
        return ONE_ROW + "\n".join(f"{name} = {_cell(value, room)}" for name, value in pairs)
    lines: list[str] = []
    size = len(header)
    for row in result.rows:
        line = " | ".join(_cell(value, _CELL_CHARS).replace("|", "\\|") for value in row)
        size += len(line)
        if size > _MOST_CHARS and lines:
            break
        lines.append(line)
    total = ("" if result.total_is_exact else "At least ") + counted(result.total, "row")
    if len(lines) < result.total:
        total += f", cut to the first {len(lines)} (aggregate, filter or use OFFSET for the rest)"
    return "\n".join((f"{total}:", header, *lines))


def read_back(text: str) -> dict[str, Any] | None:
    """The table in a `written` result, for showing it to a person."""
    head, *lines = text.split("\n")
    if not lines or not re.fullmatch(ROWS_HEAD, head):
        return None
    notes = [head[:-1]]
    while len(lines) > 1 and lines[-1].startswith("Note: "):
        notes.insert(1, lines.pop())
    if text.startswith(ONE_ROW):
        pairs = [line.partition(" = ") for line in lines]
        columns, *rows = [name for name, _, _ in pairs], [value for _, _, value in pairs]
    else:
        columns, *rows = ([c.replace("\\|", "|") for c in line.split(" | ")] for line in lines)
    return {"columns": columns, "rows": rows, "notes": notes}


def _cell(value: Any, room: int) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bytes | memoryview):
        return f"<{counted(len(value), 'byte')}>"
    # Fifteen digits hide the noise that sums of floats gather.
    text = f"{value:.15g}" if isinstance(value, float) else str(value)
    if isinstance(value, dict | list):
        text = json.dumps(value, ensure_ascii=False, default=str)
    return shorten(text, room).replace("\r\n", "\\n").replace("\n", "\\n")

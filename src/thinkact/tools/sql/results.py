"""Writing a result out, as text for the model and as data."""

import json
import math
from decimal import Decimal
from typing import Any

from thinkact.artifacts import Cell, Table, cell_text
from thinkact.context import current_context
from thinkact.text import counted, sendable, shorten
from thinkact.tools.sql.catalog import Rows
from thinkact.tools.sql.fetching import MAX_CELL_CHARS

MAX_ROWS = 500
"""In the artifact. The text shows fewer."""
MAX_PROGRAM_ROWS = 10_000
_MAX_PROGRAM_CHARS = 5_000_000
_MAX_ARTIFACT_CHARS = MAX_CELL_CHARS  # So that a cell which was cut never passes for whole.
_SHOWN_ROWS = 50
_MAX_CHARS = 4000
_CELL_CHARS = 200


def as_text(result: Rows) -> str:
    header = " | ".join(result.columns)
    if not result.rows:
        return f"0 rows (columns: {header})" if header else "0 rows"
    if result.total == 1:
        # Small models take a lone number under a heading for the count of rows.
        max_chars = max(_CELL_CHARS, _MAX_CHARS // len(result.columns))
        pairs = zip(result.columns, result.rows[0], strict=True)
        return "1 row:\n" + "\n".join(
            f"{name} = {_shown_cell(value, max_chars)}" for name, value in pairs
        )
    lines: list[str] = []
    size = len(header)
    for row in result.rows[:_SHOWN_ROWS]:
        line = " | ".join(_shown_cell(value, _CELL_CHARS).replace("|", "\\|") for value in row)
        size += len(line)
        if size > _MAX_CHARS and lines:
            break
        lines.append(line)
    total = ("" if result.total_is_exact else "At least ") + counted(result.total, "row")
    if len(lines) < result.total:
        total += f", cut to the first {len(lines)} (aggregate, filter or use OFFSET for the rest)"
    return "\n".join((f"{total}:", header, *lines))


def as_table(result: Rows) -> Table:
    """The result as data, with as many whole rows as a message, or a program, should get."""
    rows: list[list[Cell]] = []
    is_for_program = bool(current_context().inner_call)
    room = _MAX_PROGRAM_CHARS if is_for_program else _MAX_ARTIFACT_CHARS
    for row in result.rows:
        cells = list(map(_json_value, map(_as_number, row) if is_for_program else row))
        size = sum(len(str(cell)) for cell in cells)
        if size > min(room, _MAX_ARTIFACT_CHARS):
            break
        room -= size
        rows.append(cells)
    has_bytes = any(isinstance(value, bytes | memoryview) for row in result.rows for value in row)
    return Table(
        result.columns,
        rows,
        is_whole=len(rows) == result.total,
        total_rows=result.total,
        is_exact=not has_bytes,
    )


def _as_number(value: Any) -> Any:
    """A decimal as a number that a program can add, unless that would change it."""
    if not (isinstance(value, Decimal) and value.is_finite()):
        return value
    if value.as_tuple().exponent == 0:
        return int(value)
    # The tail of a quotient, such as an average, may be rounded, but not an amount's hundredths.
    return float(value) if abs(value) < 10**13 else value


def _json_value(value: Any) -> Cell:
    """A value as JSON holds it. A number that JSON would change is kept as its text."""
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**63 else str(value)
    if value is None or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, Decimal):
        return f"{value:f}"
    return sendable(_value_text(value))  # type: ignore[no-any-return]


def _shown_cell(value: Any, max_chars: int) -> str:
    text = "NULL" if value is None else _value_text(value)
    return shorten(text, max_chars).replace("\r\n", "\\n").replace("\n", "\\n")


def _value_text(value: Any) -> str:
    if isinstance(value, bytes | memoryview):
        return f"<{counted(len(value), 'byte')}>"
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return cell_text(value)

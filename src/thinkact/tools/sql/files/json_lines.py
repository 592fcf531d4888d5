"""Reading JSON Lines, and a JSON array of objects.

DuckDB's `read_json` would guess the order of a date's day and month, and round long numbers.
"""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from thinkact.text import one_line
from thinkact.tools.sql.files.delimited import open_text
from thinkact.tools.sql.files.json_tables import FlatTable, Record, Shape, plan_tables
from thinkact.tools.sql.files.sheet import (
    BadFile,
    FileOptions,
    Sheet,
    distinct_names,
    new_file,
    text_rows,
)

_MAX_WRAPPERS = 3
_NOT_DATA = re.compile(r"\s*($|#|//|```)")


def read_json(path: Path, options: FileOptions, scratch: Path) -> dict[str, Sheet]:
    """Read the records, and each list of objects in them, by the name for its table."""
    warnings: list[str] = []
    titles: list[str] = []
    shape, count = Shape(), 0
    with open_text(path, options, warnings) as file, ExitStack() as stack:
        for record in _records(file, path, titles):
            shape.add(record)
            count += 1
        if not shape.fields:
            raise BadFile("it is empty")
        root = plan_tables(shape)
        only_wraps_lists = count == 1 and not root.columns
        for child in root.children.values() if only_wraps_lists else ():
            child.parent = None
        files = {table: stack.enter_context(new_file(scratch)) for table in root.with_descendants()}
        writers = {table: csv.writer(files[table], lineterminator="\n") for table in files}
        for record in _records(file, path, []):
            for table, row in root.rows(record):
                writers[table].writerow(row)
    if only_wraps_lists:
        del files[root]
    sheets = {}
    for table, written in files.items():
        sheet = sheets[_name(table, path)] = _sheet(table, path)
        sheet.source = text_rows(Path(written.name), len(sheet.names))
        sheet.warnings, sheet.titles = list(warnings), titles
    return sheets


def _name(table: FlatTable, path: Path) -> str:
    return f"{path.stem}_{table.name}" if table.name else path.stem


def _sheet(table: FlatTable, path: Path) -> Sheet:
    own = [f"{_name(table, path)}_row"] if table.children else []
    parent = [f"{_name(table.parent, path)}_row"] if table.parent else []
    shapes = enumerate(table.columns.values(), len(own))
    return Sheet(
        distinct_names([*own, *map("_".join, table.columns), *parent]),
        float_columns={position for position, shape in shapes if shape.has_floats},
    )


def _records(file: IO[str], path: Path, titles: list[str]) -> Iterator[Record]:
    file.seek(0)
    numbered = ((number, line) for number, line in enumerate(file, 1) if not _NOT_DATA.match(line))
    head = list(islice(numbered, 2))
    lines = chain(head, numbered)
    is_document = len(head) == 1 and path.suffix.lower() == ".json"
    for number, line in lines:
        try:
            value = _parse(line.strip().removesuffix(","), number)
        except BadFile:
            if number != head[0][0]:
                raise
            # One document, spread over many lines.
            value, is_document = _parse(line + "".join(text for _, text in lines), number), True
        value = _unwrap(value, titles) if is_document else value
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                raise BadFile(f'line {number} is not an object. Write each as {{"name": value}}')
            yield record


def _unwrap(document: Any, titles: list[str]) -> Any:
    """Take the records out of {"rows": [...]} or {"a1": {...}, "a2": {...}}.

    The values that stand beside them, such as a unit, are added to `titles`.
    """
    if not isinstance(document, dict):
        return document
    values = list(document.values())
    if len(values) > 1 and all(isinstance(value, dict) for value in values):
        shared = set(values[0]).intersection(*values)
        if len(shared) > len(values[0]) / 2:
            key_name = "_key" if any("key" in value for value in values) else "key"
            return [{key_name: key, **value} for key, value in document.items()]
    fields = list(_fields(document))
    lists = [v for _, v in fields if isinstance(v, list) and v and isinstance(v[0], dict)]
    if len(lists) != 1:
        return document
    titles += [one_line(f"{key}: {value}", 100) for key, value in fields if value is not lists[0]]
    return lists[0]


def _fields(document: Record, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield a document's keys and values, with those of the objects that it holds."""
    for key, value in document.items():
        if isinstance(value, dict) and depth < _MAX_WRAPPERS:
            yield from _fields(value, depth + 1)
        elif value is not None:
            yield key, value


def _parse(text: str, first_line: int) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise BadFile(f"line {line} is not JSON ({error.msg}). Mend or remove it") from None
    except (RecursionError, ValueError):
        raise BadFile(f"line {first_line} is nested too deeply, or has too long a number") from None

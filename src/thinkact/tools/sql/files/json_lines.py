"""JSON Lines, and a JSON array of objects."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from thinkact.tools.sql.files.delimited import opened
from thinkact.tools.sql.files.sheet import BadFile, Hints, Sheet, distinct_names, write_rows

_NOT_DATA = re.compile(r"\s*($|#|//|```)")


def read_json(path: Path, hints: Hints, scratch: Path) -> Sheet:
    remarks: list[str] = []
    positions: dict[str, int] = {}
    numbers = set()
    with opened(path, hints, remarks) as file:
        for record in _records(file, path):
            for key, value in record.items():
                at = positions.setdefault(key, len(positions))
                if isinstance(value, float):
                    numbers.add(at)
        if not positions:
            raise BadFile("it is empty")
        sheet = Sheet("", distinct_names(positions), path, true_numbers=numbers, remarks=remarks)
        rows = ([_text(record.get(key)) for key in positions] for record in _records(file, path))
        sheet.path = write_rows(rows, scratch)
    return sheet


def _records(file: IO[str], path: Path) -> Iterator[dict[str, Any]]:
    file.seek(0)
    lines: Iterator[tuple[int, str]] = (
        (n, line) for n, line in enumerate(file, 1) if not _NOT_DATA.match(line)
    )
    head = list(islice(lines, 2))
    lines = chain(head, lines)
    for number, line in lines:
        is_first = number == head[0][0]
        is_all = len(head) == 1 and path.suffix.lower() == ".json"
        try:
            value = _parsed(line.strip().removesuffix(","), number)
        except BadFile:
            if not is_first:
                raise
            # One document, spread over many lines.
            value, is_all = _parsed(line + "".join(text for _, text in lines), number), True
        value = _unwrapped(value) if is_all else value
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                raise BadFile(f'line {number} is not an object. Write each as {{"name": value}}')
            yield record


def _unwrapped(document: Any) -> Any:
    """The records of {"rows": [...]}."""
    values = document.values() if isinstance(document, dict) else ()
    lists = [each for each in values if isinstance(each, list) and each and type(each[0]) is dict]
    return lists[0] if len(lists) == 1 else document


def _parsed(text: str, first_line: int) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise BadFile(f"line {line} is not JSON ({error.msg}). Mend or remove it") from None
    except (RecursionError, ValueError):
        raise BadFile(f"line {first_line} is nested too deeply, or has too long a number") from None


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False)

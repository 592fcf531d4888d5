"""Laying nested JSON records out as flat tables, which plain SQL can query.

A nested field becomes a column, such as `payment_amount`. A list of objects becomes a table of
its own, whose rows hold their parent's row number.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from thinkact.tools.sql.files.sheet import distinct_names

Record = dict[str, Any]
Keys = tuple[str, ...]
"""The way from a record down to one of its fields."""

# What goes past these limits stays JSON text. So many keys are data, such as ids or dates.
_MAX_KEYS = 100
_MAX_DEPTH = 6
_MAX_NESTED_COLUMNS = 500
_MAX_LISTS = 10


@dataclass
class Shape:
    """What the records hold at one place."""

    fields: dict[str, "Shape"] = field(default_factory=dict)
    items: "Shape | None" = None
    """The shape of the objects, where it holds lists of them."""
    has_values: bool = False
    """It holds something that is neither an object nor a list of objects."""
    has_floats: bool = False

    def add(self, record: Record, depth: int = 0) -> None:
        for key, value in record.items():
            shape = self.fields.get(key) or self.fields.setdefault(key, Shape())
            kind = type(value)
            if kind is float:
                shape.has_values = shape.has_floats = True
            elif kind is dict and depth < _MAX_DEPTH:
                if len(shape.fields) <= _MAX_KEYS:
                    shape.add(value, depth + 1)
            elif kind is list and depth < _MAX_DEPTH and all(type(v) is dict for v in value):
                for item in value:
                    shape.items = shape.items or Shape()
                    shape.items.add(item, depth + 1)
            elif value is not None and value != "":
                shape.has_values = True


@dataclass(eq=False)
class FlatTable:
    name: str
    """Empty for the table of the outermost records."""
    columns: dict[Keys, Shape] = field(default_factory=dict)
    children: dict[Keys, "FlatTable"] = field(default_factory=dict)
    parent: "FlatTable | None" = None
    row_count: int = 0

    def with_descendants(self) -> Iterator["FlatTable"]:
        yield self
        for child in self.children.values():
            yield from child.with_descendants()

    def rows(self, record: Record, parent_row: int = 0) -> Iterator[tuple["FlatTable", list[str]]]:
        """Yield the record's row, then those of its lists, each with its table.

        A row has its number if it has children, the columns, then any parent's number.
        """
        self.row_count += 1
        own = [str(self.row_count)] if self.children else []
        parent = [str(parent_row)] if self.parent else []
        yield self, own + [_text(_value_at(record, keys)) for keys in self.columns] + parent
        for keys, child in self.children.items():
            value = _value_at(record, keys) or []
            for item in value if isinstance(value, list) else [value]:
                yield from child.rows(item, self.row_count)


def plan_tables(shape: Shape) -> FlatTable:
    """Decide on the columns of the records' table, and on the tables of its lists."""
    root = FlatTable("")
    names: list[str] = []

    def place(table: FlatTable, keys: Keys, shape: Shape) -> None:
        if shape.items and not shape.has_values and len(names) < _MAX_LISTS:
            # Converters from XML write a list of one as the object alone.
            _merge(shape.items, shape.fields)
            if 0 < len(shape.items.fields) <= _MAX_KEYS:
                names.append("_".join(filter(None, (table.name, *keys))))
                child = FlatTable(distinct_names(names)[-1], parent=table)
                table.children[keys] = child
                for key, inner in shape.items.fields.items():
                    place(child, (key,), inner)
                return
        is_object = 0 < len(shape.fields) <= _MAX_KEYS and not shape.items
        if is_object and len(table.columns) < _MAX_NESTED_COLUMNS:
            for key, inner in shape.fields.items():
                place(table, (*keys, key), inner)
            if not shape.has_values:
                return
        table.columns[keys] = shape

    for key, inner in shape.fields.items():
        place(root, (key,), inner)
    return root


def _merge(shape: Shape, fields: dict[str, Shape]) -> None:
    """Make `shape` also cover objects with these fields."""
    for key, other in fields.items():
        own = shape.fields.setdefault(key, Shape())
        own.has_values |= other.has_values
        own.has_floats |= other.has_floats
        _merge(own, other.fields)
        if other.items:
            own.items = own.items or Shape()
            _merge(own.items, other.items.fields)


def _value_at(value: Any, keys: Keys) -> Any:
    for key in keys:
        value = value.get(key) if type(value) is dict else None
    return value


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if type(value) is int:  # Many times faster than json.dumps.
        return str(value)
    return "" if value is None else json.dumps(value, ensure_ascii=False)

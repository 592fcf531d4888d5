"""A tool's result as data, beside its text for the model. It is stored as a plain dict."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any, TypedDict

from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException

Cell = str | int | float | bool | None

_KIND = "thinkact.table"


class ColumnOrigin(TypedDict):
    """Where a column of a query's result comes from."""

    columns: list[list[str]]
    """The stored columns, each as [table, column]. Empty for a constant, or if it is not known."""
    is_cell: bool
    """Whether each value is a whole cell of one of them, and not computed from them."""


@dataclass(frozen=True)
class Table:
    """The rows that a tool found. A call that failed has at most the two hints."""

    columns: list[str] = field(default_factory=list)
    rows: list[list[Cell]] = field(default_factory=list)
    is_whole: bool = True
    """False if the result has more rows than these."""
    notes: list[str] = field(default_factory=list)
    """What a reader of these values must know."""
    better_query: str | None = None
    """The query as it should have been written, where only one reading fits."""
    unknown_name: str | None = None
    """A table or column that was asked for, and that nothing in the data resembles."""
    total_rows: int | None = None
    """How many rows the result has, or at least has if it was too long to count."""
    is_exact: bool = True
    """False if a cell only describes its value, as with bytes."""
    unknown_value: str | None = None
    """A text that the query filters by and no row holds, so its 0 or its no rows may mislead."""
    origins: list[ColumnOrigin] | None = None
    """One for each column, if the rows are from a query of the user's data."""
    query: str | None = None
    """That query as it ran, after any change by a person or a middleware."""

    def as_artifact(self) -> dict[str, Any]:
        return {"kind": _KIND, **asdict(self)}

    @classmethod
    def of(cls, result: ToolMessage) -> "Table | None":
        stored = result.artifact
        if not (isinstance(stored, dict) and stored.get("kind") == _KIND):
            return None
        return cls(**{part.name: stored[part.name] for part in fields(cls) if part.name in stored})

    def records(self) -> list[dict[str, Cell]] | None:
        """Each row as a dict. None if that would lose rows, or a column whose name is repeated."""
        if not self.is_whole or len({*self.columns}) < len(self.columns):
            return None
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    @property
    def is_empty(self) -> bool:
        """An aggregate over no rows gives one row of NULLs."""
        return all(cell is None for row in self.rows for cell in row)


class ToolFailure(ToolException):
    """A tool's error that carries an artifact to the result's message."""

    def __init__(self, message: str, table: Table) -> None:
        super().__init__(message)
        self.artifact = table.as_artifact()


def cell_text(cell: Cell) -> str:
    # Fifteen digits hide the noise that sums of floats gather.
    return f"{cell:.15g}" if isinstance(cell, float) else "" if cell is None else str(cell)

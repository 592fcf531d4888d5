"""What the model is told of `run_sql`: its description, and the words for the guided loop."""

from dataclasses import dataclass, field

from thinkact.prompts import load_prompts
from thinkact.text import one_line
from thinkact.tool_calls.changing_tool import Described
from thinkact.tools.sql.catalog import ChangingSource, Source, TableSchema
from thinkact.tools.sql.result_notes import as_notes
from thinkact.tools.sql.schema_summary import (
    describe_all_tables,
    describe_relevant_tables,
    shown_tables,
)

PROMPTS = load_prompts("sql")
_DIALECTS = {"sqlite": "SQLite", "postgres": "PostgreSQL", "mysql": "MySQL", "duckdb": "DuckDB"}
_MAX_TOPICS = 1000


@dataclass
class Description:
    source: Source
    topic: str
    has_find_tables: bool
    remark: str = ""
    _last: tuple[list[TableSchema], list[str], Described] | None = field(default=None, init=False)

    def current(self) -> Described:
        """Describe the tables as they are now. It is worked out anew only if they have changed."""
        unread = []
        if isinstance(self.source, ChangingSource):
            self.source.update()
            unread = self.source.unread_files()
        tables = self.source.tables
        if not self._last or self._last[:2] != (tables, unread):
            self._last = tables, unread, (self._text(unread), _details(shown_tables(tables)))
        return self._last[2]

    def _text(self, unread: list[str]) -> str:
        schema = describe_all_tables(self.source)
        if schema is None:
            schema, _ = describe_relevant_tables(self.source, self.topic)
            schema += (
                "\n" + PROMPTS["use_find_tables" if self.has_find_tables else "select_to_find"]
            )
        opening = (
            "Find, count or add up records in the user's database with a "
            f"{_DIALECTS[self.source.dialect]} SELECT query. Tables:"
        )
        return "\n".join((opening, schema, *as_notes(unread), self.remark)).strip()


def _details(tables: list[TableSchema]) -> dict[str, object]:
    names = one_line(", ".join(table.name for table in tables), 300)
    of_tables = {word for table in tables for word in table.name.split("_")}
    # A combined table's last column names the file. A request to save to "a file" is not about it.
    columns = [
        c for table in tables for c in (table.columns[:-1] if table.parts else table.columns)
    ]
    quantities = {column.name for column in columns if column.is_quantity} - of_tables
    return {
        "brief": f"Find, count or add up records in the user's tables: {names}.",
        "topics": sorted(of_tables | {column.name for column in columns})[:_MAX_TOPICS],
        "quantities": sorted(quantities)[:_MAX_TOPICS],
    }

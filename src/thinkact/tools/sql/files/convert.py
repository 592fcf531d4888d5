"""From a sheet of text to a typed table."""

import re

import duckdb

from thinkact.tools.sql.catalog import Column, TableSchema, identifier, quoted
from thinkact.tools.sql.files.column_types import ColumnPlan, TypeInference, has_value
from thinkact.tools.sql.files.dates import may_be_day_numbers
from thinkact.tools.sql.files.draft import Draft, create_text_table, is_among
from thinkact.tools.sql.files.fill_down import fill_down
from thinkact.tools.sql.files.left_out_rows import LeftOutRows
from thinkact.tools.sql.files.non_data_rows import MARK, mark_sql
from thinkact.tools.sql.files.parsers import cleaned
from thinkact.tools.sql.files.sheet import CATALOG, FileOptions, Sheet, distinct_names

_SAMPLED_ROWS = 2048
_EXAMPLES = 400
_MISMATCH = "a cell does not fit the first rows"


class Conversion:
    def __init__(
        self, database: duckdb.DuckDBPyConnection, name: str, sheet: Sheet, options: FileOptions
    ) -> None:
        self.database, self.name, self.sheet, self.options = database, name, sheet, options
        self._target = f"{CATALOG}.main.{identifier(name)}"
        self._names = list(sheet.names)
        self._rows = f"(SELECT *, {mark_sql(sheet.names)} AS {MARK} FROM {sheet.source})"

    def run(self) -> TableSchema:
        """Create the table of the sheet's records. Raises duckdb.Error for a malformed file."""
        plans = self._create_typed()
        draft = Draft(self.database, self._target)
        left_out = LeftOutRows(draft, self.sheet)
        reading = left_out.reading()
        # A label such as "All years" among the years must not decide their type.
        may_sway_types = draft.row_count < _SAMPLED_ROWS or any(plan.unparsed for plan in plans)
        unforeseen = left_out.kinds.keys() - left_out.marked.keys()
        kept = left_out.marked.keys() - left_out.kinds.keys()
        if kept or left_out.groups.levels or (unforeseen and may_sway_types):
            reading.notes += self._revise_rows(draft, left_out)
            self.database.execute(f"DROP TABLE {self._target}")
            plans = self._create_typed()
        elif unforeseen:
            self.database.execute(
                f"UPDATE {self._target} SET {MARK} = '' WHERE {is_among(unforeseen)}"
            )
        self.database.execute(
            f"DELETE FROM {self._target} WHERE {MARK} IS NOT NULL;"
            f"ALTER TABLE {self._target} DROP {MARK}; DROP TABLE IF EXISTS temp.revisions"
        )
        records = Draft(self.database, self._target)
        reading.rows = records.row_count
        # JSON has no cells, and what it leaves out is missing.
        keeps_all = self.sheet.layout and self.sheet.layout.keep == "all"
        if self.sheet.area.right and not keeps_all:
            reading.notes += fill_down(records)
        self.sheet.warnings += reading.notes
        table = self._describe(plans)
        table.reading = reading
        return table

    def _revise_rows(self, draft: Draft, left_out: LeftOutRows) -> list[str]:
        """Mark the rows as was decided, and give them their groups' names. Returns any notes."""
        marks: list[str | None] = [None] * draft.row_count
        empty = [at for (at,) in draft.select("rowid", f"{MARK} = ''")]
        for at in [*empty, *left_out.kinds]:
            marks[at] = ""
        revisions = {MARK: marks}
        cells = [f"c{at}" for at in range(len(self._names))]
        notes = []
        for depth, level in enumerate(left_out.groups.levels):
            revisions[f"g{depth}"] = level.by_row(draft.row_count)
            name = draft.names[level.column]
            if level.is_new or level.column >= len(self.sheet.names):
                self._names = distinct_names([*self._names, f"{name.removesuffix('_text')}_group"])
                cells.append(f"g{depth}")
                name = self._names[-1]
            else:
                cells[level.column] = f"coalesce({cleaned(f'c{level.column}')}, g{depth})"
            notes.append(f"{quoted(name)} names each row's group")
        create_text_table(self.database, "revisions", revisions)
        named = ", ".join(f"{cell} AS c{at}" for at, cell in enumerate(cells))
        self._rows = (
            f"(SELECT {named}, {MARK} FROM {self.sheet.source} POSITIONAL JOIN temp.revisions)"
        )
        return notes

    def _create_typed(self) -> list[ColumnPlan]:
        """Infer the types from the rows that have no mark, and create the table of all rows."""
        cells = ", ".join(f"{cleaned(f'c{at}')} AS c{at}" for at in range(len(self._names)))
        records = f"(SELECT {cells} FROM {self._rows} WHERE {MARK} IS NULL)"
        self.database.execute(
            f"CREATE OR REPLACE TEMP TABLE head AS FROM {records} LIMIT {_SAMPLED_ROWS}"
        )
        head = self.database.execute("FROM temp.head").fetchall()
        plans = [
            ColumnPlan(name, f"c{at}", _examples([row[at] for row in head]))
            for at, name in enumerate(self._names)
        ]
        TypeInference(self.database, "temp.head", self.sheet, self.options).run(plans)
        if len(head) < _SAMPLED_ROWS:
            self._create(plans)
        elif not self._created_in_one_pass(plans):
            plans = [self._with_later_examples(plan, records) for plan in plans]
            TypeInference(self.database, records, self.sheet, self.options).run(plans)
            self._create(plans)
        self.database.execute("DROP TABLE temp.head")
        return plans

    def _created_in_one_pass(self, plans: list[ColumnPlan]) -> bool:
        """Create the table with the types of the first rows. False if a later cell does not fit."""
        if any(plan.is_tied or plan.unparsed or plan.doubt for plan in plans):
            return False
        try:
            self._create(plans, must_fit=True)
        except duckdb.InvalidInputException as error:
            if _MISMATCH not in str(error):
                raise
            return False
        return True

    def _with_later_examples(self, plan: ColumnPlan, records: str) -> ColumnPlan:
        """Start the plan anew, with one example of each shape that the first rows lacked."""
        if plan.examples and not plan.candidates:
            return ColumnPlan(plan.name, plan.cell, plan.examples)
        unread = f"{plan.parser.parse(plan.cell)} IS NULL" if plan.parser else "true"
        found = self.database.execute(
            f"SELECT any_value({plan.cell}) FROM (SELECT {plan.cell} FROM {records} "
            f"WHERE {has_value(plan.cell)} AND {unread} LIMIT 100000) "
            rf"GROUP BY regexp_replace({plan.cell}, '\d', '9', 'g') "
            f"ORDER BY count(*) DESC, 1 LIMIT {_EXAMPLES // 4}"
        )
        return ColumnPlan(
            plan.name, plan.cell, plan.examples + [row[0] for row in found.fetchall()]
        )

    def _create(self, plans: list[ColumnPlan], must_fit: bool = False) -> None:
        selected = [_value_sql(plan, must_fit) for plan in plans]
        selected += [cleaned(plan.cell) for plan in plans if plan.unparsed]
        named = zip(selected, map(identifier, _column_names(plans)), strict=True)
        self.database.execute(
            f"CREATE TABLE {self._target} AS SELECT "
            f"{', '.join(f'{value} AS {name}' for value, name in named)}, {MARK} "
            f"FROM {self._rows}"
        )

    def _describe(self, plans: list[ColumnPlan]) -> TableSchema:
        names = _column_names(plans)
        as_written = iter(names[len(plans) :])
        columns = []
        for position, plan in enumerate(plans):
            kind, unit = (plan.parser.type, plan.parser.unit) if plan.parser else ("TEXT", "")
            column = Column(plan.name, kind, unit=unit or self.sheet.units.get(position, ""))
            if plan.unparsed:
                column.caveat = f"{plan.caveat}; {quoted(next(as_written))} has them as written"
            column.doubt = plan.doubt
            if re.fullmatch(r"column\d+", plan.name) and not plan.examples and plans[1:]:
                # A separator at the end of each line, or a blank column between two others.
                self.database.execute(f"ALTER TABLE {self._target} DROP {identifier(plan.name)}")
                continue
            columns.append(column)
            if kind in ("BIGINT", "DOUBLE") and may_be_day_numbers(plan.examples):
                plan.warning = "may hold Excel's day numbers; if so, put 'date' in its name"
            notes = (plan.warning, column.caveat, plan.doubt)
            self.sheet.warnings += [f"{quoted(plan.name)} {note}" for note in notes if note]
        return TableSchema(
            self.name, columns + [Column(name, "TEXT") for name in names[len(plans) :]]
        )


def _value_sql(plan: ColumnPlan, must_fit: bool) -> str:
    """SQL for a column's values. With `must_fit`, a cell that the plan did not foresee raises."""
    clean = cleaned(plan.cell)
    # Most cells can be read as they stand, which spares cleaning them.
    attempts = [plan.parser.parse(plan.cell), plan.parser.parse(clean)] if plan.parser else [clean]
    if must_fit and (plan.parser or not plan.examples):
        check = f"CASE WHEN {MARK} IS NULL AND {has_value(clean)} THEN error('{_MISMATCH}') END"
        attempts.insert(len(attempts) if plan.parser else 0, check)
    return f"coalesce({', '.join(attempts)})"


def _column_names(plans: list[ColumnPlan]) -> list[str]:
    """Name the columns, with a second for the text where cells cannot be read, so none is lost."""
    return distinct_names(
        [*(p.name for p in plans), *(f"{p.name}_text" for p in plans if p.unparsed)]
    )


def _examples(cells: list[str | None]) -> list[str]:
    """Pick examples of a column's cells, with every shape among them."""
    shapes = {re.sub(r"\d", "9", cell[:60]): cell for cell in cells if cell}
    return [*shapes.values(), *filter(None, cells[: _EXAMPLES // 8])][:_EXAMPLES]

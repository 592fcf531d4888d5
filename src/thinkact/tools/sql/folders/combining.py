"""Making one view of a series of files, with a column for the file. It runs in a worker."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from duckdb import DuckDBPyConnection

from thinkact.text import counted, one_line
from thinkact.tools.sql.catalog import Column, Reading, TableSchema, identifier
from thinkact.tools.sql.files.parsers import literal
from thinkact.tools.sql.files.sheet import distinct_names
from thinkact.tools.sql.folders.periods import split_period
from thinkact.tools.sql.folders.series import Member, Series

# Within one of these, DuckDB finds a type that holds all the values.
_TYPE_FAMILIES = (r"U?[A-Z]*INT(EGER)?|DOUBLE|FLOAT|DECIMAL.*", r"DATE|TIMESTAMP.*", r"STRUCT.*")
_MAX_REPEATED_SHARE = 0.5
_ByFile = dict[str, Column]


def combine(duck: DuckDBPyConnection, series: Series) -> TableSchema:
    """Create the view. Columns are matched by name, and are NULL for a file that lacks them."""
    members, view = series.members, identifier(series.name)
    found: dict[str, _ByFile] = defaultdict(dict)
    for member in members:
        for column in member.table.columns:
            found[column.name.casefold()][member.file] = column
    filled = {name: _with_values(duck, members, by_file) for name, by_file in found.items()}
    columns = [_merged(members, found[name], filled[name]) for name in found]
    *names, file_column = distinct_names([*(column.name for column in columns), "file"])
    selects = []
    for member in members:
        values = [_value_sql(member.file, by_file) for by_file in filled.values()]
        selects.append(f"SELECT {', '.join(values)}, {literal(member.file)} FROM {_sql(member)}")
    header = ", ".join(map(identifier, (*names, file_column)))
    duck.execute(f"CREATE VIEW {view} ({header}) AS {' UNION ALL '.join(selects)}")
    columns.append(Column(file_column, "TEXT"))
    for column, row in zip(columns, duck.execute(f"DESCRIBE {view}").fetchall(), strict=True):
        column.type = row[1].replace("VARCHAR", "TEXT")
    reading = _reading(members)
    reading.notes[:0] = [*_on_repeated_rows(duck, view, names, file_column), *series.notes]
    parts = {member.table.name: member.file for member in members}
    return TableSchema(series.name, columns, reading=reading, parts=parts)


def _sql(member: Member) -> str:
    # No catalog, since a thread with uploads attaches this one under another name.
    return f"main.{identifier(member.table.name)}"


def _with_values(duck: DuckDBPyConnection, members: Sequence[Member], by_file: _ByFile) -> _ByFile:
    """Leave out the files where the column is empty, if their type for it is in the way."""
    if len({column.type for column in by_file.values()}) == 1:
        return by_file

    def has_value(member: Member) -> bool:
        name = identifier(by_file[member.file].name)
        query = f"SELECT 1 FROM {_sql(member)} WHERE {name} IS NOT NULL LIMIT 1"
        return bool(duck.execute(query).fetchall())

    filled = {m.file: by_file[m.file] for m in members if m.file in by_file and has_value(m)}
    return filled or by_file


def _types_agree(by_file: _ByFile) -> bool:
    types = {column.type for column in by_file.values()}
    return len(types) == 1 or any(
        all(re.fullmatch(family, kind) for kind in types) for family in _TYPE_FAMILIES
    )


def _value_sql(file: str, by_file: _ByFile) -> str:
    if file not in by_file:
        return "NULL"
    name = identifier(by_file[file].name)
    return name if _types_agree(by_file) else f"CAST({name} AS VARCHAR)"


def _merged(members: Sequence[Member], by_file: _ByFile, filled: _ByFile) -> Column:
    """One column for those of all the files, with a caveat for each way in which they differ."""
    caveats = []
    if lacking := [member.file for member in members if member.file not in by_file]:
        caveats.append(f"is missing from {_some(lacking)}, and so is NULL there")
    if not _types_agree(filled):
        types = _alike((file, column.type) for file, column in filled.items())
        caveats.append(f"is text, since it is {_each(types)}")
    units = _alike((file, repr(column.unit)) for file, column in filled.items() if column.unit)
    if len(units) > 1:
        caveats.append(f"has different units, so do not add them: {_each(units)}")
    for text, files in _alike((file, c.caveat) for file, c in by_file.items() if c.caveat):
        caveats.append(f"in {_some(files)} {text}")
    doubts = [f"in {_some([file])} {c.doubt}" for file, c in by_file.items() if c.doubt]
    first = max(filled.values(), key=lambda column: bool(column.unit))
    return replace(
        first,
        unit=first.unit if len(units) == 1 else "",
        caveat="; ".join(caveats),
        doubt=next(iter(doubts), ""),
        samples=[],
    )


def _reading(members: Sequence[Member]) -> Reading:
    """The members' titles and notes, with one example for all that differ only in numbers."""
    readings = {member.file: member.table.reading or Reading() for member in members}
    titles = _alike(
        ((file, reading.title) for file, reading in readings.items() if reading.title),
        lambda title: split_period(title).words,
    )
    notes = _alike(
        ((file, note) for file, reading in readings.items() for note in reading.notes),
        lambda note: re.sub(r"'[^']*'|\"[^\"]*\"|s\b|[\W\d]", "", note),
    )
    on_titles = [
        f"{counted(len(files), 'file')} have titles like {title!r}"
        if files[1:]
        else f"{_some(files)} has the title {title!r}"
        for title, files in titles
    ]
    on_notes = [f"in {_some(files, 'and likewise in')}: {note}" for note, files in notes]
    return Reading(
        rows=sum(reading.rows for reading in readings.values()),
        left_out_count=sum(reading.left_out_count for reading in readings.values()),
        # Many unlike titles must not crowd out the rest.
        notes=[*on_titles[:2], *on_notes, *on_titles[2:]],
    )


def _on_repeated_rows(
    duck: DuckDBPyConnection, view: str, names: Sequence[str], file_column: str
) -> list[str]:
    """Exports for the year to date, or of a stock, look like monthly ones but must not be added."""
    found = duck.execute(
        "SELECT file FROM (SELECT file, count(*) OVER (PARTITION BY row) AS files FROM ("
        f"SELECT DISTINCT {identifier(file_column)} AS file, "
        f"hash({', '.join(map(identifier, names))}) AS row FROM {view})) "
        f"GROUP BY file HAVING avg((files > 1)::INT) > {_MAX_REPEATED_SHARE} ORDER BY file"
    ).fetchall()
    if not found:
        return []
    files = _some([file for (file,) in found])
    return [f"most rows of {files} are also in another file, so a total may count them twice"]


def _alike(
    texts: Iterable[tuple[str, str]], kind_of: Callable[[str], object] = str
) -> list[tuple[str, list[str]]]:
    """From pairs of a file and a text, the first text of each kind with all the files of it."""
    kinds: dict[object, tuple[str, list[str]]] = {}
    for file, text in texts:
        files = kinds.setdefault(kind_of(text), (text, []))[1]
        files += [] if file in files else [file]
    return list(kinds.values())


def _each(kinds: Sequence[tuple[str, list[str]]]) -> str:
    return ", but ".join(f"{text} in {_some(files)}" for text, files in kinds[:2])


def _some(files: Sequence[str], link: str = "and") -> str:
    first = repr(one_line(files[0], 80))
    return f"{first} ({link} {counted(len(files) - 1, 'other file')})" if files[1:] else first

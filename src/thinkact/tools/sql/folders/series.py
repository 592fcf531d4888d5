"""Finding the files that hold one table's rows for different periods, such as one a month."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from thinkact.text import one_line
from thinkact.tools.sql.catalog import TableSchema
from thinkact.tools.sql.folders.periods import DatedName, split_period

_MIN_SHARED_COLUMNS = 0.5


@dataclass
class Member:
    file: str
    """What the combined table's column for the file holds."""
    table: TableSchema
    dated: DatedName
    suffix: str
    """What tells the table from the others of its file, such as its sheet's name."""


@dataclass
class Series:
    key: Hashable
    """Stays the same while files come and go."""
    name: str
    members: list[Member]
    notes: list[str] = field(default_factory=list)
    """On each file that could be taken for a member, and is none."""


def find_series(
    tables: Mapping[Path, Sequence[TableSchema]], unread: Mapping[Path, str]
) -> list[Series]:
    """Group the tables whose files' names differ only in a period, and whose columns agree.

    A group may have a single member.
    """
    by_folder: dict[Path, list[Member]] = defaultdict(list)
    for path, of_file in tables.items():
        folder, file, dated = _place(path)
        for table in of_file:
            suffix = table.name.rpartition(path.stem)[2].strip("_") if of_file[1:] else ""
            by_folder[folder].append(Member(file, table, dated, suffix))
    found = []
    for folder, in_folder in by_folder.items():
        for (pattern, suffix), group in _groups(in_folder).items():
            stem = "_".join(group[0].dated.words) or folder.name or "data"
            name = f"{stem}_{suffix}" if suffix else stem
            series = Series((folder, pattern, suffix), name, _fitting(group))
            series.notes = _on_unread(series, folder, unread) + _on_left_out(
                series, group, in_folder
            )
            found.append(series)
    return found


def _groups(members: list[Member]) -> dict[tuple[Hashable, str], list[Member]]:
    """Group by the file's name without its period, and by the sheet if a file has several."""
    lone_sheets = {
        (member.dated.pattern, member.table.reading.sheet)
        for member in members
        if member.table.reading and not member.suffix
    }
    groups: dict[tuple[Hashable, str], list[Member]] = defaultdict(list)
    for member in (member for member in members if member.dated.period):
        pattern, suffix = member.dated.pattern, member.suffix
        # One month's workbook may have gained a sheet beside the usual one.
        groups[pattern, "" if (pattern, suffix) in lone_sheets else suffix].append(member)
    return groups


def _place(path: Path) -> tuple[Path, str, DatedName]:
    """A file's folder, its name there, and its period. A folder such as 2024 adds to the name."""
    of_folder = split_period(path.parent.name)
    if of_folder.period and not of_folder.words:
        within = f"{path.parent.name}/"
        return path.parent.parent, within + path.name, split_period(within + path.stem)
    return path.parent, path.name, split_period(path.stem)


def _fitting(members: list[Member]) -> list[Member]:
    """Those whose columns are near the most usual ones, one for each period, in order of time."""
    members = sorted(members, key=lambda member: member.dated.period)
    shapes = [_shape(member.table) for member in members]
    usual = max(dict.fromkeys(shapes), key=shapes.count)
    by_period: dict[object, Member] = {}
    for member, shape in zip(members, shapes, strict=True):
        if len(shape & usual) >= _MIN_SHARED_COLUMNS * len(shape | usual):
            by_period.setdefault(member.dated.period, member)
    return list(by_period.values())


def _shape(table: TableSchema) -> frozenset[str]:
    return frozenset(column.name.casefold() for column in table.columns)


def _is_named_like(series: Series, dated: DatedName) -> bool:
    words = {word.casefold() for word in series.members[0].dated.words}
    return words <= {word.casefold() for word in dated.words} and bool(words or dated.period)


def _on_unread(series: Series, folder: Path, unread: Mapping[Path, str]) -> list[str]:
    places = {path: _place(path) for path in unread}
    return [
        f"it lacks the rows of {one_line(file, 80)!r}, which cannot be read: {unread[path]}"
        for path, (its_folder, file, dated) in places.items()
        if its_folder == folder and _is_named_like(series, dated)
    ]


def _on_left_out(series: Series, group: list[Member], in_folder: list[Member]) -> list[str]:
    files, first = {member.file for member in series.members}, series.members[0]
    periods = {member.dated.period: member.file for member in series.members}
    of_group = {member.table for member in group}
    notes = []
    for other in (other for other in in_folder if other.file not in files):
        if other.table in of_group:
            twin = periods.get(other.dated.period)
            why = f"is of the same period as {twin!r}" if twin else "has other columns"
        elif _shape(other.table) == _shape(first.table) and _is_named_like(series, other.dated):
            why = "has the same columns but another kind of name, and may repeat its rows"
        else:
            continue
        notes.append(f"it does not include the table {other.table.sql_name}, which {why}")
    return notes

"""`save_table` and `save_chart`, which take a query's result straight to a file."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Literal

from langchain_core.tools import BaseTool, ToolException

from thinkact.artifacts import Table, ToolFailure
from thinkact.errors import SetupError
from thinkact.journal.contract import FileUse
from thinkact.text import counted, one_line
from thinkact.tool_calls.declaration import tool, uses_files
from thinkact.tools.artifacts import SavedArtifact
from thinkact.tools.charts.chart import MAX_ROWS, ChartKind, make_chart
from thinkact.tools.extras import require_extra
from thinkact.tools.sql.catalog import EXPORT_TIME_FACTOR, QueryFailed, Rows, Source
from thinkact.tools.sql.error_messages import explain_error
from thinkact.tools.sql.headings import readable_names, row_order, source_titles
from thinkact.tools.sql.querying import checked_read, with_notes
from thinkact.tools.workdir import Workdir, sha256_and_size

Content = Literal["table", "chart"]
_Result = tuple[str, SavedArtifact]

_SUFFIXES = {"table": (".xlsx", ".csv"), "chart": (".png", ".svg")}
_SPARE_SECONDS = 60


class _OutputFolder(Workdir):
    """The working folder as one tool may write to it: in its formats, and never over the data."""

    def __init__(
        self, folder: str | os.PathLike[str], content: Content, data: Sequence[Path]
    ) -> None:
        super().__init__(folder)
        self.content, self.data = content, data

    def to_write(self, name: str) -> FileUse:
        shown, suffixes = one_line(name, 200), _SUFFIXES[self.content]
        if Path(name).suffix.lower() not in suffixes:
            raise ToolException(
                f"a {self.content} is saved as {' or '.join(suffixes)}, so {shown!r} will not do. "
                "Change the end of its name."
            )
        with self.confined(name) as path:
            if path.exists() and self.is_data(path):
                raise ToolException(
                    f"{shown!r} is the user's data, and is never replaced. Use another name."
                )
        return super().to_write(name)

    def is_data(self, path: Path) -> bool:
        """Whether an existing file is one of the sources, under any of its names."""
        files = [file for source in self.data for file in _files_at(source)]
        return any(
            file.suffix.lower() not in _SUFFIXES["chart"] and path.samefile(file) for file in files
        )

    def is_in_data_folder(self, path: Path) -> bool:
        return any(source.is_dir() and path.parent.samefile(source) for source in self.data)

    def may_be_data_folder(self) -> bool:
        """Whether it may be one of the sources, for any user."""
        if self.is_per_user:
            return any(s.is_dir() and self.base in s.resolve().parents for s in self.data)
        return self.is_in_data_folder(self.base / "new")


def _files_at(source: Path) -> list[Path]:
    return [file for file in (source.iterdir() if source.is_dir() else [source]) if file.exists()]


def saving_tools(
    source: Source,
    locations: Sequence[str | os.PathLike[str]],
    workdir: str | os.PathLike[str],
    seconds: float,
) -> list[BaseTool]:
    """Make both tools for a source, which was opened from `locations`."""
    data = [
        Path(location).expanduser().absolute()
        for location in locations
        if "://" not in str(location)
    ]
    return [
        _save_table(source, _OutputFolder(workdir, "table", data), seconds),
        _save_chart(source, _OutputFolder(workdir, "chart", data), seconds),
    ]


def _saving_tool(
    folder: _OutputFolder, seconds: float
) -> Callable[[Callable[..., _Result]], BaseTool]:
    def declare(function: Callable[..., _Result]) -> BaseTool:
        made = tool(
            function,
            effect="write",
            destinations=["filepath"],
            response_format="content_and_artifact",
            timeout=seconds + _SPARE_SECONDS,
        )
        made.metadata = {**(made.metadata or {}), "saves": folder.content}
        is_data = folder.content == "table" and folder.may_be_data_folder()
        return uses_files(folder, writes="filepath", adds_to_data=is_data)(made)

    return declare


def _save_table(source: Source, folder: _OutputFolder, seconds: float) -> BaseTool:
    # The first rows are checked, all are fetched, and then a workbook is written.
    @_saving_tool(folder, seconds * (1 + 2 * EXPORT_TIME_FACTOR))
    def save_table(
        query: Annotated[str, "A SELECT query, as for run_sql."],
        filepath: Annotated[str, "The file's name, ending in .xlsx or .csv."],
    ) -> _Result:
        """Save all the rows of a query as a spreadsheet."""
        with folder.write_whole(filepath) as draft:
            found, table = _read(source, query, 2, seconds)
            try:
                rows = source.export(query, draft, seconds)
            except QueryFailed as error:
                message = explain_error(str(error), query, source.tables, seconds)
                raise ToolException(f"{message}\nNothing was saved.") from None
            saved = _artifact(folder, filepath, draft, rows, table.notes)
        columns = one_line(", ".join(found.columns), 300)
        text = f"Saved {counted(rows, 'row')} to {saved['path']}. Columns: {columns}."
        return "\n".join([text, *saved["notes"]]), saved

    return save_table


def _save_chart(source: Source, folder: _OutputFolder, seconds: float) -> BaseTool:
    @_saving_tool(folder, seconds)
    def save_chart(
        query: Annotated[str, "A SELECT query, as for run_sql: a label, then numbers."],
        kind: ChartKind,
        filepath: Annotated[str, "The file's name, ending in .png or .svg."],
    ) -> _Result:
        """Draw a chart of a query's rows, and save it as a picture."""
        try:
            require_extra("charts", "Drawing a chart")
        except SetupError as error:
            raise ToolException(f"{error}\nTell the user this.") from None
        from thinkact.tools.charts.drawing import draw

        with folder.write_whole(filepath) as draft:
            found, table = _read(source, query, MAX_ROWS, seconds)
            if len(found.rows) < found.total:
                raise ToolFailure(
                    f"the result is too large to draw: a chart takes at most {MAX_ROWS:,} rows. "
                    "Use GROUP BY or WHERE, and select only the columns to draw.",
                    Table(),
                )
            names = readable_names(query, source.dialect, found.columns)
            try:
                chart = make_chart(kind, names, found.rows, row_order(query, source.dialect))
            except ToolException as error:  # The table marks it as a fault of the query.
                raise ToolFailure(str(error), Table()) from None
            sources = source_titles(query, source.tables)
            picture, notes = draw(chart, draft.suffix[1:].lower(), sources)
            draft.write_bytes(picture)
            saved = _artifact(folder, filepath, draft, found.total, [*table.notes, *notes])
        rows = counted(found.total, "row")
        text = f"Saved a {kind} chart of {rows} to {saved['path']}: {one_line(chart.title, 200)}."
        return "\n".join([text, *saved["notes"]]), saved

    return save_chart


def _read(source: Source, query: str, max_rows: int, seconds: float) -> tuple[Rows, Table]:
    """Run the query with the checks of `run_sql`, and refuse a result with nothing in it."""
    found, table = checked_read(source, query, max_rows, seconds)
    has_no_values = found.total <= 1 and all(cell is None for row in found.rows for cell in row)
    if has_no_values or (found.total == 1 and table.unknown_value):
        hints = Table(better_query=table.better_query, unknown_value=table.unknown_value)
        raise ToolFailure(
            with_notes("the query found no rows, so nothing was saved.", table), hints
        )
    return found, table


def _artifact(
    folder: _OutputFolder, name: str, draft: Path, rows: int, notes: list[str]
) -> SavedArtifact:
    digest, size = sha256_and_size(draft)
    if folder.content == "table" and folder.is_in_data_folder(draft):
        notes = [*notes, "Note: it is in the data folder, so it will be read as data too."]
    with folder.confined(name) as path:
        return SavedArtifact(
            kind="thinkact.saved",
            content=folder.content,
            path=folder.name_of(path),
            rows=rows,
            bytes=size,
            sha256=digest,
            notes=notes,
        )

"""Local copies of one thread's files, and the agent's tools once they reach those too."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from langchain_core.tools import BaseTool

from thinkact.journal.uploads import Upload, UploadStore
from thinkact.prompts import load_prompts
from thinkact.resources import resource_of
from thinkact.runs.settings import Settings
from thinkact.runs.uploads.tool_names import is_offered, is_remade, offered_name
from thinkact.tool_calls.declaration import program_tools_of
from thinkact.tools.code.tool import code_tool
from thinkact.tools.documents.indexes import IndexedFolder
from thinkact.tools.documents.tools import searching_tools
from thinkact.tools.sql.catalog import quoted
from thinkact.tools.sql.files.sheet import FileOptions
from thinkact.tools.sql.scratch import ScratchFolder
from thinkact.tools.sql.tools import SqlSetup, reading_tools
from thinkact.tools.sql.uploaded import UploadedFile, UploadedSource

PROMPTS = load_prompts("uploads")


class LocalFiles:
    """The copies last as long as this does, or until `remove`."""

    def __init__(self, store: UploadStore, uploads: Sequence[Upload]) -> None:
        self._store, self._uploads = store, uploads
        self._folder = ScratchFolder()
        self._paths: list[Path] = []
        self._source: UploadedSource | None = None

    def are_on_disk(self) -> bool:
        """Systems clear temporary files, also those of a server that is still running."""
        return all(path.exists() for path in self._paths)

    def remove(self) -> None:
        self._folder.remove()
        if self._source:
            self._source.remove_copies()

    def added_to(self, tools: Sequence[BaseTool], settings: Settings) -> list[BaseTool]:
        """The agent's `tools`, with those for data and for documents made anew over the files."""
        made: list[BaseTool] = []
        remade: list[type] = []
        if data := [upload for upload in self._uploads if upload.kind == "data"]:
            made += self._sql_tools(data, shared_data(tools), settings)
            remade.append(SqlSetup)
        if documents := [upload for upload in self._uploads if upload.kind == "document"]:
            made += self._document_tools(documents, tools)
            remade.append(IndexedFolder)
        new = [
            tool.model_copy(update={"name": offered_name(tool.name, tools)})
            for tool in made
            if is_offered(tool.name, tools, settings)
        ]

        def with_new(old: Sequence[BaseTool]) -> list[BaseTool]:
            return [*new, *(tool for tool in old if not is_remade(tool, remade))]

        return [
            code_tool(with_new(functions))
            if settings.code and (functions := program_tools_of(tool)) is not None
            else tool
            for tool in with_new(tools)
        ]

    def _sql_tools(
        self, uploads: Sequence[Upload], shared: SqlSetup | None, settings: Settings
    ) -> list[BaseTool]:
        files = {
            self._copy(upload, "data"): UploadedFile(
                FileOptions(**upload.reading["options"], is_upload=True),
                upload.reading["table_names"],
            )
            for upload in uploads
        }
        source = self._source = UploadedSource(files, shared.source if shared else None)
        setup = replace(shared or SqlSetup(source, (), settings.workdir or None), source=source)
        parts = {part for table in source.tables for part in table.parts}
        names = ", ".join(quoted(t.name) for t in source.loaded.tables if t.name not in parts)
        return reading_tools(setup, topic=names, remark=PROMPTS["tables"].format(names=names))

    def _document_tools(
        self, uploads: Sequence[Upload], tools: Sequence[BaseTool]
    ) -> list[BaseTool]:
        shared = [*dict.fromkeys(filter(None, (resource_of(t, IndexedFolder) for t in tools)))]
        # In a folder, so that its name differs from that of every shared document.
        prefix = "uploaded/" if shared else ""
        for upload in uploads:
            self._copy(upload, f"documents/{prefix}")
        own = IndexedFolder(self._folder.path / "documents", self._folder.path / "index.db")
        names = ", ".join(repr(prefix + upload.name) for upload in uploads)
        return searching_tools([own, *shared], PROMPTS["documents"].format(names=names))

    def _copy(self, upload: Upload, subfolder: str) -> Path:
        path = self._folder.path / subfolder / upload.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self._store.read(upload))
        self._paths.append(path)
        return path


def shared_data(tools: Sequence[BaseTool]) -> SqlSetup | None:
    return next(filter(None, (resource_of(tool, SqlSetup) for tool in tools)), None)

"""Reaching a thread's files and its queries' full results, through the tools that made them."""

import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal, TypeVar

from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException

from thinkact.context import with_context
from thinkact.errors import ThinkactError
from thinkact.graph import Graph
from thinkact.journal.saver import Journal
from thinkact.resources import resource_of
from thinkact.runs.agent_tools import NamedTool, tools_within
from thinkact.runs.errors import Conflict
from thinkact.runs.result import Result
from thinkact.runs.uploads.agents import agent_for
from thinkact.tool_calls.outputs import File, Outputs, Query, outputs_of, pending_files
from thinkact.tools.sql.full_result import FullResults
from thinkact.tools.workdir import Workdir, sha256_and_size

T = TypeVar("T")
FileState = Literal["available", "changed", "gone", "unreachable"]
_READING_OPTIONS = ("dates", "decimal", "encoding", "files")


class Gone(ThinkactError):
    """The file is no longer what the thread made or used."""


def outputs_by_call(result: Result) -> dict[str, Outputs]:
    """The outputs of each call that has ended, and the files of each call that waits."""
    messages = [*result.messages, *result.inner_results]
    found = {m.tool_call_id: outputs_of(m) for m in messages if isinstance(m, ToolMessage)}
    for question in result.questions:
        found[question.value["call_id"]] = Outputs(pending_files(question.value))
    return found


@dataclass(frozen=True)
class Downloads:
    tools: list[NamedTool]
    settings: Mapping[str, Any]
    """The server's own, as they are stored with a thread. Empty if it serves the user's graph."""
    has_same_data: bool = True
    has_same_workdir: bool = True
    user: str | None = None
    """Whose thread it is, since each user may have a working folder of their own."""
    agent_with_uploads: Callable[[], Graph] | None = None
    """Set if the thread has uploaded tables. It loads them, so only an export calls it."""

    @classmethod
    def of(cls, agent: Graph, settings: Mapping[str, Any] | None) -> "Downloads":
        return cls(list(tools_within(agent)), settings or {})

    def for_thread(self, stored: Mapping[str, Any], user: str | None) -> "Downloads":
        """Commands share the journal, and their threads may be about other data and folders."""
        data, own_data = stored.get("data") or [], self.settings.get("data") or []
        has_sources = set(data) <= set(own_data) and bool(data) == bool(own_data)
        stated = (name for name in _READING_OPTIONS if stored.get(name))
        reads_alike = all(stored[name] == self.settings.get(name) for name in stated)
        return replace(
            self,
            has_same_data=has_sources and reads_alike,
            has_same_workdir=stored.get("workdir") == self.settings.get("workdir"),
            user=user,
        )

    def with_uploads(self, agent: Graph, journal: Journal, thread: str) -> "Downloads":
        if not any(upload.kind == "data" for upload in journal.uploads.of(thread)):
            return self
        return replace(self, agent_with_uploads=partial(agent_for, agent, journal, thread))

    def state_of(self, file: File) -> FileState:
        return self._locate(file)[0]

    def copy(self, file: File, target: Path) -> None:
        """Copy the file and check the copy, since the file itself can change while it is sent."""
        state, path = self._locate(file)
        if path:
            try:
                shutil.copyfile(path, target)
            except OSError as error:
                raise Conflict(f"Cannot read {file.path}: {error.strerror}.") from None
            if file.sha256 in (None, sha256_and_size(target)[0]):
                return
        if state == "unreachable":
            raise Conflict(f"{file.path} is not in a working folder of this server.")
        if state == "gone":
            raise Gone(f"{file.path} is no longer in the working folder.")
        raise Gone(f"{file.path} has changed since this call, so it is not the same file.")

    def can_export(self, query: Query) -> bool:
        if self.agent_with_uploads:
            return self.has_same_data
        return self._full_results(query) is not None

    def export(self, query: Query, target: Path) -> None:
        """Run the query again, and write all of its rows as the suffix of `target` says."""
        tools = (
            [*tools_within(self.agent_with_uploads())] if self.agent_with_uploads else self.tools
        )
        if (full_results := replace(self, tools=tools)._full_results(query)) is None:
            raise Conflict("This server does not have the query's data, or reads it another way.")
        try:
            full_results.write(query.sql, target)
        except (ToolException, ThinkactError) as error:
            raise Conflict(f"The query's result cannot be downloaded: {error}") from None
        except OSError as error:
            raise Conflict(f"The query's result cannot be written: {error.strerror}.") from None

    def _full_results(self, query: Query) -> FullResults | None:
        return self._only(query.tools, FullResults) if self.has_same_data else None

    def _only(self, names: list[str], kind: type[T]) -> T | None:
        """That tool's resource, unless two subgraphs have different tools of the name."""
        found = {resource_of(tool, kind) for tool_names, tool in self.tools if tool_names == names}
        return found.pop() if len(found) == 1 else None

    def _workdirs(self, file: File) -> list[Workdir]:
        if file.sha256 is None:
            found = [self._only(file.tools, Workdir) if self.has_same_workdir else None]
        else:
            # A waiting call does not name its subagent. The hash tells the right file anyway.
            tools = (tool for names, tool in self.tools if names[-1] == file.tools[-1])
            found = [resource_of(tool, Workdir) for tool in tools]
            # Without --data, only the threads with uploads have the tools that save a result.
            if not found and (folder := self.settings.get("workdir")):
                found = [Workdir(folder)] if file.tools[-1].startswith("save_") else []
        return [workdir for workdir in found if workdir]

    def _locate(self, file: File) -> tuple[FileState, Path | None]:
        workdirs = self._workdirs(file)
        state: FileState = "gone"
        for workdir in workdirs:
            with (
                with_context(user=self.user),
                suppress(ToolException),
                workdir.confined(file.path) as path,
            ):
                if path.is_file():
                    if file.sha256 is None or _has_content_of(file, path):
                        return "available", path
                    state = "changed"
        return state if workdirs and self.has_same_workdir else "unreachable", None


def _has_content_of(file: File, path: Path) -> bool:
    stat = path.stat()
    version = stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns
    return stat.st_size == file.bytes and _cached_sha256(path, version) == file.sha256


@lru_cache(maxsize=4096)
def _cached_sha256(path: Path, version: tuple[int, ...]) -> str:
    """An open page is drawn again every few seconds, and must not read its files each time."""
    return sha256_and_size(path)[0]

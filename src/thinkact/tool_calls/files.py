"""The files that a call attaches or writes. They are judged with it, by their content."""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import BaseTool, ToolException
from langgraph.prebuilt.tool_node import ToolCallRequest

from thinkact.context import current_context
from thinkact.invocation import Invocation
from thinkact.journal.contract import FileUse, LedgerEntry
from thinkact.provenance.evidence import Conversation, Evidence
from thinkact.tool_calls.declaration import CHANGING, file_arguments_of, is_agent, kind_of
from thinkact.tool_calls.outcomes import latest_calls, messages_in, results_in
from thinkact.tool_calls.results import TEXTS


def attached(files: list[FileUse]) -> list[FileUse]:
    return [file for file in files if file["use"] == "attach"]


def not_yet_shown(files: list[FileUse], shown: list[FileUse]) -> list[str]:
    """The paths whose content would go out or be lost, though no approval has shown it."""
    return [file["path"] for file in files if file["use"] != "create" and file not in shown]


@dataclass(frozen=True)
class _EarlierWrite:
    call: ToolCall
    tool: BaseTool
    entry: LedgerEntry | None
    """None if it has not begun, or was given a result without being run."""

    def was_to_write(self, path: str) -> bool:
        declared = file_arguments_of(self.tool)
        name = self.call["args"].get(declared.writes) if declared and declared.writes else None
        return bool(declared and isinstance(name, str) and declared.folder.is_name_of(name, path))


@dataclass
class CallFiles:
    """Looks at the files that a call names, and at the writes before it that may change them."""

    request: ToolCallRequest
    invocation: Invocation

    def describe(self, arguments: dict[str, Any]) -> list[FileUse]:
        """The files as they are now. Raises ToolException if the call cannot use one."""
        if not (declared := file_arguments_of(self.request.tool)):
            return []
        files = [declared.folder.to_write(arguments[declared.writes])] if declared.writes else []
        # An evaluation only pretends to save, so there is nothing to look at.
        if (names := self._to_attach(arguments)) and not current_context().dry_run.skips_effects:
            files += declared.folder.to_attach(names)
        for file in filter(self._is_left_unsaved, attached(files)):
            raise ToolException(TEXTS["not_saved"].format(path=file["path"]))
        return files

    def may_yet_change(self, arguments: dict[str, Any]) -> bool:
        """Whether a write that is to run first may still change what the call attaches."""
        return bool(self._to_attach(arguments)) and not all(
            write.entry and write.entry.is_finished for write in self._earlier_writes
        )

    def earlier_results(self) -> list[ToolMessage]:
        """The results of the step's earlier writes, which are not in the thread yet."""
        return results_in([write.entry.result for write in self._earlier_writes if write.entry])

    def _to_attach(self, arguments: dict[str, Any]) -> list[str]:
        declared = file_arguments_of(self.request.tool)
        return arguments.get(declared.attaches, []) if declared and declared.attaches else []

    def _is_left_unsaved(self, file: FileUse) -> bool:
        """Whether the step was to save this file first and did not, so that it is an older one."""
        saves = [write for write in self._earlier_writes if write.was_to_write(file["path"])]
        if entries := [save.entry for save in saves if save.entry]:
            written = [other["path"] for other in entries[-1].files]
            return entries[-1].status != "succeeded" or file["path"] not in written
        # A save is skipped if the run has made it already.
        thread = Conversation(messages_in(self.request.state))
        return bool(saves) and not Evidence.of([thread]).has_saved(file)

    @cached_property
    def _earlier_writes(self) -> list[_EarlierWrite]:
        """Those of the step that run before this call, apart from any that only attach files."""
        request, invocation = self.request, self.invocation
        tools = {tool.name: tool for tool in request.runtime.tools}
        calls = latest_calls(messages_in(request.state))
        writes = []
        for call in takewhile(lambda call: call["id"] != request.tool_call["id"], calls):
            if (tool := tools.get(call["name"])) and _may_change_files(tool):
                entries = invocation.ledger.of_call(invocation.thread, call["id"] or "")
                writes.append(_EarlierWrite(call, tool, entries[-1] if entries else None))
        return writes


def _may_change_files(tool: BaseTool) -> bool:
    declared = file_arguments_of(tool)
    return bool(declared.writes) if declared else kind_of(tool) in CHANGING and not is_agent(tool)

"""The files that a call attaches or writes. They are judged with it, by their content."""

import logging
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
from thinkact.tool_calls.declaration import CHANGING, file_arguments_of, kind_of
from thinkact.tool_calls.outcomes import latest_calls, messages_in, results_in
from thinkact.tool_calls.program_tools import is_subagent, with_program_tools
from thinkact.tool_calls.results import TEXTS, decision_text, error_text, result_for

log = logging.getLogger("thinkact")


def attached(files: list[FileUse]) -> list[FileUse]:
    return [file for file in files if file["use"] == "attach"]


def _not_yet_shown(files: list[FileUse], shown: list[FileUse]) -> list[str]:
    """The paths whose content would go out or be lost, though no approval has shown it."""
    return [file["path"] for file in files if file["use"] != "create" and file not in shown]


@dataclass(frozen=True)
class _EarlierWrite:
    call: ToolCall
    tool: BaseTool
    invocation: Invocation

    @cached_property
    def entry(self) -> LedgerEntry | None:
        """None if it has not begun, or was given a result without being run."""
        entries = self.invocation.ledger.of_call(self.invocation.thread, self.call["id"] or "")
        return entries[-1] if entries else None

    def was_to_write(self, path: str) -> bool:
        declared = file_arguments_of(self.tool)
        name = self.call["args"].get(declared.writes) if declared and declared.writes else None
        return bool(declared and isinstance(name, str) and declared.folder.is_name_of(name, path))


@dataclass
class CallFiles:
    """Looks at the files that a call names, and at the writes before it that may change them."""

    request: ToolCallRequest
    invocation: Invocation
    entry: LedgerEntry

    def may_yet_change(self) -> bool:
        """Whether it is too early to ask, as a paused write of the step may save an attachment."""
        entry, context = self.entry, current_context()
        # A program ends its preview before such a call.
        if context.inner_call or not (context.is_held and entry.status == "new"):
            return False
        return bool(self._to_attach(entry.arguments)) and not all(
            write.entry and write.entry.is_finished for write in self._earlier_writes
        )

    def check(self) -> ToolMessage | None:
        """Bind the call to its files as they are now. Returns the error, if it cannot use them.

        A question stands as it was put. If its files have changed once it is approved, it is put
        again.
        """
        entry, invocation = self.entry, self.invocation
        is_new = entry.status == "new"
        # A new entry has files only in a plain graph, which is about to replay their approval.
        if entry.status == "waiting" or entry.outcome_is_unknown or (is_new and entry.files):
            return None
        try:
            files = self.describe(entry.arguments)
        except ToolException as error:
            return self._refuse(error)
        changed = "" if is_new else ", ".join(map(repr, _not_yet_shown(files, entry.files)))
        # A plain graph finds answers by position, so there the old one would be used again.
        if changed and not (invocation.is_durable and invocation.can_pause):
            return self._refuse(ToolException(decision_text("files_changed", paths=changed)))
        entry.files = files
        if changed:
            log.warning("%s waits again: %s was not shown as it is now.", entry.tool, changed)
            entry.status = "waiting"
            invocation.ledger.record(entry)
        return None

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

    def earlier_results(self) -> list[ToolMessage]:
        """The results of the step's earlier writes, which are not in the thread yet."""
        return results_in([write.entry.result for write in self._earlier_writes if write.entry])

    def _refuse(self, error: ToolException) -> ToolMessage:
        entry = self.entry
        result = result_for(entry, "error", error_text(error))
        if entry.status != "new":
            entry.status, entry.result = "failed", result
            self.invocation.ledger.record(entry)
        return result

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
        """Those of the step or the program before this call, but for any that only attach files."""
        request = self.request
        tools = {tool.name: tool for tool in with_program_tools(request.runtime.tools)}
        inner = current_context().inner_call
        own_id = inner.program_id if inner else request.tool_call["id"]
        in_step = takewhile(lambda c: c["id"] != own_id, latest_calls(messages_in(request.state)))
        messages = inner.earlier if inner else ()
        writes = []
        for call in (*in_step, *(c for m in messages for c in getattr(m, "tool_calls", ()))):
            if (tool := tools.get(call["name"])) and _may_change_files(tool):
                writes.append(_EarlierWrite(call, tool, self.invocation))
        return writes


def _may_change_files(tool: BaseTool) -> bool:
    declared = file_arguments_of(tool)
    return (
        bool(declared.writes) if declared else kind_of(tool) in CHANGING and not is_subagent(tool)
    )

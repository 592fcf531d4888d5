"""Which calls wait for a person, and what a decision does to the ledger's entry."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage, ToolCall
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from thinkact.context import current_context
from thinkact.errors import SetupError
from thinkact.invocation import Invocation
from thinkact.journal.contract import Decider, FileUse, LedgerEntry
from thinkact.models.tool_calling.schemas import schema_of
from thinkact.provenance.cache import EvidenceCache
from thinkact.provenance.calls import TracedCall
from thinkact.provenance.evidence import Conversation
from thinkact.provenance.source import Source
from thinkact.text import suggest
from thinkact.tool_calls.decisions import Reason, ask, fingerprint, logged, login_name, question
from thinkact.tool_calls.declaration import (
    destinations_of,
    effects_within,
    file_arguments_of,
    is_agent,
    kind_of,
    language_of,
)
from thinkact.tool_calls.outcomes import messages_in
from thinkact.tool_calls.program_tools import with_program_tools
from thinkact.tool_calls.results import TEXTS, decision_text, result_for

Predicate = Callable[[ToolCall], bool]
Approve = Collection[str | Predicate] | Predicate | None

AUTO = "auto"
WRITES_NEED_APPROVAL = "writes_need_approval"
"""Set in the requests of a server with approvers, so that no worker's flag can pass a write."""


@dataclass(frozen=True)
class ApprovalRule:
    """The `approve` argument, or what a server demands. A call waits if any part of it says so."""

    names: Collection[str] = ()
    predicates: Sequence[Predicate] = ()
    is_auto: bool = False
    """Whether a call waits unless its destinations came from the user or their data."""
    all_writes: bool = False

    def asks_about(
        self, call: ToolCall, tool: BaseTool | None, traced: Callable[[], TracedCall]
    ) -> bool:
        if self.all_writes and tool and effects_within(tool)[tool.name] == "write":
            return True
        if call["name"] in self.names or any(predicate(call) for predicate in self.predicates):
            return True
        return self.is_auto and not traced().may_run_unasked()


def approval_rule(approve: Approve, names: list[str]) -> ApprovalRule:
    """Check the `approve` argument, given the names of all tools."""
    parts = [approve] if callable(approve) or isinstance(approve, str) else list(approve or ())
    chosen = {part for part in parts if not callable(part)}
    # A misspelt name would let the real tool run unasked.
    for name in sorted(chosen - {*names, AUTO}, key=str):
        raise SetupError(
            f"approve names {name!r}, which is not one of the tools"
            f"{suggest(str(name), [*names, AUTO])}. "
            "For a tool that is added later, pass a function of the call."
        )
    predicates = [part for part in parts if callable(part)]
    return ApprovalRule(chosen, predicates, is_auto=AUTO in chosen and AUTO not in names)


def rules_in_force(own: ApprovalRule) -> list[ApprovalRule]:
    """The rules of this agent, of the agents that called it, and of a server with approvers."""
    context = current_context()
    rules = [own, *context.caller_approval_rules]
    if context.queued_request and context.queued_request.work.get(WRITES_NEED_APPROVAL):
        return [ApprovalRule(all_writes=True), *rules]
    return rules


def passing_rule(own: ApprovalRule) -> str:
    """For the audit: why a call runs with nobody asked."""
    rules = rules_in_force(own)
    if any(rule.is_auto for rule in rules):
        return "auto"
    return (
        "not_required" if any(rule.names or rule.predicates for rule in rules) else "approval_off"
    )


def conversations_of(
    request: ToolCallRequest, system_prompt: str, later: Sequence[BaseMessage] = ()
) -> tuple[Conversation, ...]:
    """`later` are messages that are still to join the thread."""
    if inner := current_context().inner_call:
        later = inner.earlier
    messages = [*messages_in(request.state), *later] if later else messages_in(request.state)
    return conversations_in(messages, request.runtime.tools, system_prompt)


def conversations_in(
    messages: Sequence[BaseMessage], tools: Iterable[BaseTool], system_prompt: str
) -> tuple[Conversation, ...]:
    """What led to a call: the threads of the agents that called this one, and then its own."""
    has_sql = any(language_of(tool) == "sql" for tool in with_program_tools(tools))
    own = Conversation(messages, system_prompt, has_data_in_tools=has_sql)
    return (*current_context().caller_conversations, own)


def trace_call(
    tool: BaseTool | None,
    arguments: dict[str, Any],
    conversations: Sequence[Conversation],
    files: Sequence[FileUse],
) -> TracedCall:
    if tool is None or is_agent(tool):  # A subagent's own calls are judged, and not its task.
        return TracedCall(arguments, "read", {}, (), conversations)
    schema = schema_of(tool)
    schemas = schema.properties if schema else {}
    named = file_arguments_of(tool)
    return TracedCall(
        arguments,
        kind_of(tool),
        schemas,
        destinations_of(tool),
        conversations,
        files,
        attaches=named.attaches if named else None,
        freely_named=named.writes if named and not named.adds_to_data else None,
        remembers=(tool.metadata or {}).get("memory") == "remember",
        cache=current_context().evidence_cache or EvidenceCache(),
    )


def ask_and_apply(
    invocation: Invocation,
    entry: LedgerEntry,
    reason: Reason,
    tool: BaseTool | None = None,
    has_task_per_call: bool = False,
    sources: Sequence[Source] = (),
) -> None:
    """Change `entry` as a person has decided. Pauses the graph if there is no decision yet."""
    decision = ask(invocation, entry, reason, tool, has_task_per_call, sources)
    if not current_context().has_logged_decisions(invocation.thread):
        answer = {"type": decision.type, "arguments": decision.arguments, "reason": decision.note}
        decider = Decider(decision.by or login_name(), "library")
        entry.decision = logged(invocation.thread, question(entry, reason), answer, decider)
    if decision.type == "reject":
        text = decision_text("retry_rejected" if reason == "unknown_outcome" else "rejected")
        if decision.note:
            text += " " + TEXTS["rejection_reason"].format(reason=decision.note)
        entry.status, entry.result = "rejected", result_for(entry, "rejected", text)
    elif decision.type == "done":
        text = f"{decision_text('confirmed')} {decision.note}".strip()
        entry.status, entry.result = "succeeded", result_for(entry, "success", text)
    else:
        performs = fingerprint(entry.tool, decision.arguments)
        is_repeat = reason != "approval" and performs == entry.run_fingerprint
        entry.status = "cleared" if is_repeat else "approved"
        entry.arguments, entry.run_fingerprint = decision.arguments, performs

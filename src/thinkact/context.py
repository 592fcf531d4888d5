"""`RunContext`: all that a run carries beside its messages, in one context variable."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

    from thinkact.invocation import Invocation
    from thinkact.journal.contract import FileUse, Lease
    from thinkact.journal.requests import Request
    from thinkact.limits import Budget, Limits, Usage
    from thinkact.middleware.inner_calls import InnerCaller
    from thinkact.models.tokens import Meter, PromptInfo
    from thinkact.provenance.cache import EvidenceCache
    from thinkact.provenance.evidence import Conversation
    from thinkact.tool_calls.approval import ApprovalRule
    from thinkact.trace.spans import Span


@dataclass(frozen=True)
class DryRun:
    """Stand-ins for the model or the tools, for evaluations and replays."""

    skips_effects: bool = False
    """A call that changes something is approved and recorded as usual, but its tool is not run."""
    approval_implies_effect: bool = False
    """Whether that holds too for a call that needs approval, of a tool that declares no effect."""
    model: BaseChatModel | None = None
    """Replaces a model that is given by name, so that it is not loaded."""
    reply: Callable[[list[BaseMessage], list[object]], AIMessage] | None = None
    """Replaces the model call. It gets the prompt and the tools."""
    result_for: Callable[[ToolCall, bool], ToolMessage] | None = None
    """Replaces the tool call. It gets the call, and whether that needs approval."""


@dataclass(frozen=True)
class InnerCall:
    """What is known of a call that a program makes."""

    program_id: str
    earlier: Sequence[BaseMessage]
    """The program's calls and results so far, which are not in the thread."""
    may_repeat: bool
    """Whether it may do again what this program, or one that failed, has done or will do."""


class RunContext(NamedTuple):
    """Read it with `current_context()`. Set fields for a block with `with_context(...)`.

    A step copies it some twenty times, and a frozen dataclass is slow to copy.
    """

    # For a whole invocation.
    invocation: Invocation | None = None
    lease: Lease | None = None
    """The lock on the thread, if this code holds it."""
    queued_request: Request | None = None
    """What a server's worker is running, for the log."""
    user: str | None = None
    """Whose thread it is. It comes from the journal, and never from a request."""
    decisions_logged_for: str | None = None
    """The thread on which the command has logged the decisions that it now passes in."""
    dry_run: DryRun = DryRun()

    # From the agents that called this one as a tool.
    caller_limits: Limits | None = None
    caller_budget: Budget | None = None
    caller_approval_rules: tuple[ApprovalRule, ...] = ()
    caller_conversations: tuple[Conversation, ...] = ()
    """Set in any tool, since an agent that a tool starts gets its task from a model too."""

    # For one model call.
    usage: Usage | None = None
    """What the run has used so far."""
    retry_calls: Sequence[ToolCall] = ()
    """Lost calls that a person wants made again, before the model goes on."""
    model_spans: list[Span] | None = None
    meter: Meter | None = None
    default_system_prompt: str | None = None
    """The system prompt, if it is thinkact's own."""
    memories: Sequence[str] = ()
    """The user's memories that the system prompt quotes."""
    final_instruction: BaseMessage | None = None
    """Set once the run must stop. It asks the model to sum up."""
    prompt_info: PromptInfo | None = None
    """None if a hook of the user's has changed the prompt."""
    claim_call_id: Callable[[str], bool] | None = None
    """Takes the id that the model gave a call. If it cannot, the call gets a new one."""
    is_retried_by_middleware: Callable[[Exception], bool] | None = None
    """Whether the user's middleware will try again after this error of the model's."""
    with_thoughts: bool = True
    streams_as_thought: bool = False
    """The reply is not for the user, such as a plan or a lesson."""

    # For tool calls.
    idempotency_key: str | None = None
    cleared_files: Sequence[FileUse] = ()
    """What the running call was judged to attach, and what a person has let it overwrite."""
    is_held: bool = False
    """An earlier write of the step has paused, so this one may ask its question but not run."""
    call_tool: InnerCaller | None = None
    """Set for a tool that runs a program."""
    inner_call: InnerCall | None = None
    """Set for a call that a program makes."""
    evidence_cache: EvidenceCache | None = None
    """Shared by the calls of one program."""
    deferred_errors: list[Exception] | None = None
    """What the calls of a hand-built tools node raised, held until all of them have ended."""

    def has_logged_decisions(self, thread: str) -> bool:
        """Whether they come from a server or the command, which check and log each one."""
        request = self.queued_request
        return thread in (self.decisions_logged_for, request and request.thread)


_current: ContextVar[RunContext] = ContextVar("thinkact_context")
_EMPTY = RunContext()


def current_context() -> RunContext:
    return _current.get(_EMPTY)


def current_user() -> str | None:
    """The name of the server's user whose thread is running. None if the thread has no user."""
    return current_context().user


@contextmanager
def with_context(**changes: Any) -> Iterator[None]:
    token = _current.set(current_context()._replace(**changes))
    try:
        yield
    finally:
        _current.reset(token)

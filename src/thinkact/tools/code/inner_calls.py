"""A program's calls of tools. Each goes down the agent's middleware, as a model's call does."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.messages.tool import ToolCall, tool_call
from langchain_core.tools import BaseTool

from thinkact.context import InnerCall, current_context
from thinkact.flow import Flow
from thinkact.metadata import SUBAGENT
from thinkact.tool_calls.decisions import fingerprint
from thinkact.tool_calls.declaration import kind_of
from thinkact.tool_calls.outcomes import calls_in, results_in
from thinkact.tool_calls.results import TEXTS, tool_result
from thinkact.tools.code.signatures import schema_for

_DIGEST_CHARS = 8


class InnerCalls:
    """The calls of one run of a program.

    A call's id is the program's, and then a digest of the call. So when the program runs again,
    after a pause or a crash, each call finds its own entry in the ledger.
    """

    def __init__(self, program_id: str, failed: "FailedPrograms") -> None:
        self._program_id, self._failed = program_id, failed
        self._digests: Counter[str] = Counter()
        self._done_before: set[str] = set()
        self.messages: list[BaseMessage] = []
        """Each call that has a result, and that result."""

    def new(self, tool: BaseTool, arguments: dict[str, Any]) -> ToolCall:
        digest = fingerprint(tool.name, arguments)[:_DIGEST_CHARS]
        self._digests[digest] += 1
        ending = digest if self._digests[digest] == 1 else f"{digest}-{self._digests[digest]}"
        # Under its old id, a write that is done gives its recorded result and does not run.
        old_id = None if kind_of(tool) == "read" else self._failed.finished.get(ending)
        self._done_before |= {old_id} if old_id else set()
        return tool_call(
            name=tool.name, args=arguments, id=old_id or f"{self._program_id}.{ending}"
        )

    def make(self, call: ToolCall, tool: BaseTool, is_held: bool) -> Flow[ToolMessage]:
        """Raises GraphInterrupt if the call waits for a person, or if it is a write and held."""
        call_tool = current_context().call_tool
        assert call_tool
        may_repeat = self._failed.wrote_to_recipient(tool, call["args"])
        inner = InnerCall(self._program_id, self.messages, may_repeat)
        results = results_in((yield from call_tool(call, tool, inner, is_held)))
        result = (
            results[0] if results else tool_result(call["id"], tool.name, "success", TEXTS["done"])
        )
        self.messages += [AIMessage("", tool_calls=[call]), result]
        return result

    def outcomes(self) -> list[dict[str, Any]]:
        """As `calls_in` lists them. What an earlier program had done counts as skipped."""
        calls = calls_in(self.messages)
        for call in calls:
            if call["call_id"] in self._done_before and call["status"] == "success":
                call["status"] = "skipped"
        return calls


class FailedPrograms:
    """What the run's earlier programs did before they failed. The model may write one again."""

    def __init__(self, messages: Sequence[BaseMessage], tool_name: str) -> None:
        calls: list[dict[str, Any]] = []
        for message in reversed(messages):
            if isinstance(message, HumanMessage):
                break
            is_own = isinstance(message, ToolMessage) and message.name == tool_name
            if is_own and getattr(message, "status", "") == "error":
                calls += report["calls"] if (report := SUBAGENT.get(message)) else []
        settled = (call for call in calls if call["status"] in ("success", "rejected"))
        self.finished = {call["call_id"].rpartition(".")[2]: call["call_id"] for call in settled}
        """The ids of the calls, by their endings."""
        self._done = [call for call in calls if call["status"] == "success"]
        self._recipients: dict[str, set[str]] = {}

    def wrote_to_recipient(self, tool: BaseTool, arguments: dict[str, Any]) -> bool:
        """A reworded mail has other arguments, and is still a second mail to that person."""
        if not (self._done and (name := recipient_argument(tool))):
            return False
        if tool.name not in self._recipients:
            own = (call["arguments"] for call in self._done if call["tool"] == tool.name)
            self._recipients[tool.name] = {str(other.get(name)).casefold() for other in own}
        return str(arguments.get(name)).casefold() in self._recipients[tool.name]


def recipient_argument(tool: BaseTool) -> str | None:
    """The argument of a write that takes an email address, if it has one."""
    fields = schema_for(tool).properties if kind_of(tool) == "write" else {}
    addresses = (n for n, f in fields.items() if isinstance(f, dict) and f.get("format") == "email")
    return next(addresses, None)

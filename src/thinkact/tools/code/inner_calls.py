"""A program's calls of tools. Each goes down the agent's middleware, as a model's call does."""

from collections import Counter
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.tool import tool_call
from langchain_core.tools import BaseTool

from thinkact.context import InnerCall, current_context
from thinkact.flow import Flow
from thinkact.invocation import Invocation
from thinkact.tool_calls.decisions import fingerprint
from thinkact.tool_calls.declaration import kind_of
from thinkact.tool_calls.outcomes import calls_in, outcome_of, results_in
from thinkact.tool_calls.programs import as_messages, inner_id, split_id
from thinkact.tool_calls.results import TEXTS, tool_result
from thinkact.tools.code.earlier_writes import EarlierWrites

_DIGEST_CHARS = 12


class InnerCalls:
    """The calls of one pass through a program.

    A call's id is the program's, and then a digest of the call. So in a replay, after a pause or a
    crash, each call finds its own entry in the ledger.
    """

    def __init__(self, program_id: str, invocation: Invocation, earlier: EarlierWrites) -> None:
        self._program_id, self._invocation, self._earlier = program_id, invocation, earlier
        self._times_made: Counter[str] = Counter()
        self._last_failed: set[str] = set()
        """The digests of the calls whose last try failed, so that another is no repeat."""
        self.messages: list[BaseMessage] = []
        """Each call that has a result, and that result."""

    def make(
        self, tool: BaseTool, arguments: dict[str, Any], is_held: bool
    ) -> Flow[tuple[ToolMessage, Any]]:
        """The call's message, and all that it returned, which may be a `Command`.

        Raises GraphInterrupt if the call waits for a person, or if it is held and is no read.
        """
        digest = fingerprint(tool.name, arguments)[:_DIGEST_CHARS]
        self._times_made[digest] += 1
        times = self._times_made[digest]
        call_id = self._id_for(digest if times == 1 else f"{digest}-{times}")
        is_made_again = times > 1 and digest not in self._last_failed
        self._last_failed.discard(digest)
        may_repeat = kind_of(tool) == "write" and (
            is_made_again or self._earlier.may_repeat(tool.name, arguments)
        )
        call = tool_call(name=tool.name, args=arguments, id=call_id)
        inner = InnerCall(self._program_id, self.messages, may_repeat)
        call_tool = current_context().call_tool
        assert call_tool
        returned = yield from call_tool(call, tool, inner, is_held)
        own = (result for result in results_in(returned) if result.tool_call_id == call_id)
        result = next(own, None) or tool_result(call_id, tool.name, "success", TEXTS["done"])
        self.messages += [AIMessage("", tool_calls=[call]), result]
        if outcome_of(result) in ("error", "invalid"):
            self._last_failed.add(digest)
        return result, returned

    def _id_for(self, digest: str) -> str:
        """Under its old id, a failed program's write gives its recorded result and does not run."""
        for entry in self._earlier.match(digest):
            if entry.thread == self._invocation.thread and entry.status == "succeeded":
                return entry.call_id
        return inner_id(self._program_id, digest)

    def add_unreplayed(self) -> None:
        """Add what the program did before a pause or a crash, if this pass did not get as far."""
        thread, unmatched = self._invocation.thread, self._earlier.unmatched
        own = (e for e in unmatched if e.thread == thread and self._is_own(e.call_id))
        self.messages += as_messages(self._invocation, own)

    def outcomes(self) -> list[dict[str, Any]]:
        """As `calls_in` lists them. What an earlier program had done counts as skipped."""
        calls = calls_in(self.messages)
        return [c if self._is_own(c["call_id"]) else {**c, "status": "skipped"} for c in calls]

    def _is_own(self, call_id: str) -> bool:
        return split_id(call_id)[0] == self._program_id

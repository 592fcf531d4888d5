"""Running a program, so that a person sees all of its waiting calls before the first one runs.

A program is never suspended. It is replayed from its first line, and the ledger gives back the
results that it has had. At the first call that must wait, the pass goes on as a preview: it makes
no more writes, and only gathers their questions, until it needs something that they would cause.
"""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command, Interrupt

from thinkact import flow
from thinkact.compat import GraphInterrupt, interrupts_of
from thinkact.flow import Flow
from thinkact.invocation import Invocation
from thinkact.journal.contract import LedgerEntry
from thinkact.metadata import IS_PLACEHOLDER
from thinkact.tool_calls import programs
from thinkact.tool_calls.decisions import is_question
from thinkact.tool_calls.declaration import file_arguments_of, kind_of, language_of, only_sends
from thinkact.tool_calls.outcomes import outcome_of, own_text
from thinkact.tool_calls.programs import PROMPTS
from thinkact.tools.code.earlier_writes import EarlierWrites
from thinkact.tools.code.inner_calls import InnerCalls
from thinkact.tools.code.limits import MAX_CALLS, MAX_DATA_CHARS
from thinkact.tools.code.sandbox import End, Sandbox
from thinkact.tools.code.signatures import schema_for
from thinkact.tools.code.summary import summarize
from thinkact.tools.code.tested_results import functions_with_tested_results
from thinkact.tools.code.values import NO_RESULT, BadValue, Call, arguments_of, value_of


class _Stop(Exception):
    """Ends a program in a way that it cannot catch. The message is for the model."""


@dataclass
class Program:
    code: str
    call_id: str
    tool_name: str
    seed: str
    deadline: float
    tools: Mapping[str, BaseTool]
    """By the names of their functions."""
    invocation: Invocation
    failed_before: Sequence[str]
    """The ids of the programs that this one may be written in place of."""

    @cached_property
    def tested_functions(self) -> set[str]:
        return functions_with_tested_results(self.code)

    def run(self) -> Flow[ToolMessage]:
        """Run it to its end, or pause the graph with every question that is known."""
        invocation, call_id = self.invocation, self.call_id
        now = yield from flow.offload(programs.start_time, invocation, call_id)
        ids = {call_id, *self.failed_before}
        earlier = yield from flow.offload(programs.changes_by, invocation, ids)
        if invocation.decisions:
            # This records every decision, so that a crash among the writes loses none.
            yield from _Pass(self, earlier, holds_writes=True).run(now)
        last = _Pass(self, earlier, holds_writes=False)
        end = yield from last.run(now)
        if last.questions:
            shown = [question.value["call_id"] for question in last.questions]
            yield from flow.offload(programs.note_shown, invocation, call_id, shown)
            raise GraphInterrupt(last.questions)
        return (yield from flow.offload(self._finish, last.calls, end))

    def _finish(self, calls: InnerCalls, end: End) -> ToolMessage:
        calls.add_unreplayed()
        outcomes = calls.outcomes()
        reached = {call["call_id"] for call in outcomes}
        unreached = programs.withdraw_unreached(self.invocation, self.call_id, reached)
        return summarize(self.call_id, self.tool_name, end, calls.messages, outcomes, unreached)


class _Pass:
    """One pass through a program, from its first line."""

    def __init__(self, program: Program, earlier: list[LedgerEntry], holds_writes: bool) -> None:
        self._program, self._holds_writes = program, holds_writes
        writes = EarlierWrites(earlier, program.tools.values())
        self.calls = InnerCalls(program.call_id, program.invocation, writes)
        self.questions: list[Interrupt] = []
        self._call_count = self._data_chars = 0
        self._has_gap = False
        """Whether the program has been given `NO_RESULT`."""
        self._has_held_change = False
        """Whether a write has been held that a later read might see."""

    def run(self, now: datetime) -> Flow[End]:
        program = self._program
        sandbox = Sandbox(program.tools, program.invocation)
        try:
            step = yield from sandbox.start(program.code, now, program.seed)
            while isinstance(step, Call):
                try:
                    value = yield from self._call(step)
                    if value is NO_RESULT and step.name in program.tested_functions:
                        raise _Stop(PROMPTS["uses_no_result"])
                except BadValue as error:
                    step = yield from sandbox.fail(str(error))
                else:
                    step = yield from sandbox.answer(value)
            self._stop_if_gap_is_in(step.error)
            return step
        except _Stop as stop:
            return End(error=str(stop), printed=sandbox.printed)
        finally:
            sandbox.close()

    def _call(self, asked: Call) -> Flow[Any]:
        """What the tool returns. Raises BadValue if it fails."""
        self._check_limits()
        tool = self._program.tools[asked.name]
        arguments = arguments_of(asked, schema_for(tool))
        written = json.dumps(arguments, ensure_ascii=False)
        self._data_chars += len(written)
        self._stop_if_gap_is_in(written)
        if self._has_held_change and _reads_or_attaches(tool, arguments):
            raise _Stop  # Only the preview ends. The call is made once those writes are done.
        try:
            result, returned = yield from self.calls.make(tool, arguments, self._holds_writes)
        except GraphInterrupt as pause:
            self._hold(tool, interrupts_of(pause))
            return NO_RESULT
        if _steers_graph(returned):
            raise _Stop(PROMPTS["returns_command"].format(name=tool.name))
        return self._value(result, tool)

    def _value(self, result: ToolMessage, tool: BaseTool) -> Any:
        outcome, text = outcome_of(result), own_text(result)
        self._data_chars += len(text)
        # Leaving out one row must not stop the others.
        if outcome == "rejected" or IS_PLACEHOLDER.get(result):
            self._has_gap = True
            return NO_RESULT
        if outcome == "unknown":  # Nobody can be asked, and it may still be running.
            raise _Stop(text)
        if result.status == "error":
            raise BadValue(f"{tool.name}: {text.removeprefix('Error: ')}")
        return value_of(result, tool)

    def _hold(self, tool: BaseTool, questions: Sequence[Interrupt]) -> None:
        if not all(map(is_question, questions)):
            # LangGraph finds such answers by their position, which differs from pass to pass.
            raise _Stop(PROMPTS["asks_by_itself"].format(name=tool.name))
        self.questions += questions
        self._holds_writes = self._has_gap = True
        self._has_held_change |= kind_of(tool) != "read" and not only_sends(tool)

    def _stop_if_gap_is_in(self, text: str) -> None:
        """`NO_RESULT` leaves its name in any text or error that is made from it."""
        if self._has_gap and NO_RESULT.name.lower() in text.lower():
            raise _Stop(PROMPTS["uses_no_result"])

    def _check_limits(self) -> None:
        self._program.invocation.raise_if_cancelled()
        self._call_count += 1
        if self._call_count > MAX_CALLS:
            raise _Stop(PROMPTS["too_many_calls"].format(limit=MAX_CALLS))
        if self._data_chars > MAX_DATA_CHARS:
            raise _Stop(PROMPTS["too_much_data"].format(limit=MAX_DATA_CHARS))
        if time.monotonic() > self._program.deadline:
            raise _Stop(PROMPTS["out_of_time"])


def _reads_or_attaches(tool: BaseTool, arguments: dict[str, Any]) -> bool:
    """Whether the call depends on something that an earlier write may change."""
    files = file_arguments_of(tool)
    attaches = bool(files and files.attaches and arguments.get(files.attaches))
    return attaches or (kind_of(tool) == "read" and language_of(tool) != "arithmetic")


def _steers_graph(returned: Any) -> bool:
    """Whether a tool returned a `Command` that does more than give its result."""
    if isinstance(returned, list):
        return any(map(_steers_graph, returned))
    if not isinstance(returned, Command):
        return False
    update = returned.update or {}
    return bool(returned.goto or not isinstance(update, dict) or update.keys() - {"messages"})

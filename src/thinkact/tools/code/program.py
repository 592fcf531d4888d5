"""Running a program, so that a person sees all of its waiting calls before the first one runs.

A program is never suspended. It runs again from the top, and the ledger gives back the results
that it has had. At the first call that must wait, the run goes on as a preview: it makes no more
writes, and only gathers their questions, until it needs something that they would bring about.
"""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.types import Interrupt

from thinkact import flow
from thinkact.compat import GraphInterrupt, interrupts_of
from thinkact.flow import Flow
from thinkact.invocation import Invocation
from thinkact.journal.contract import NO_RUN, LedgerEntry
from thinkact.prompts import load_prompts
from thinkact.tool_calls.decisions import fingerprint, is_question
from thinkact.tool_calls.declaration import file_arguments_of, kind_of, language_of
from thinkact.tool_calls.outcomes import outcome_of, own_text
from thinkact.tools.code.inner_calls import FailedPrograms, InnerCalls, recipient_argument
from thinkact.tools.code.limits import MAX_CALLS
from thinkact.tools.code.sandbox import Call, CallHasNoResult, End, Sandbox
from thinkact.tools.code.signatures import schema_for
from thinkact.tools.code.values import BadValue, arguments_of, value_of

PROMPTS = load_prompts("code")


class _Stop(Exception):
    """Ends a program in a way that it cannot catch. The message is for the model."""


@dataclass
class Program:
    code: str
    call_id: str
    seed: str
    tools: Mapping[str, BaseTool]
    """By the names of their functions."""
    invocation: Invocation
    failed_before: FailedPrograms

    def run(self) -> Flow["Run"]:
        """Run it to its end, or pause the graph with every question that is known."""
        now = yield from flow.offload(self._start_time)
        if self.invocation.decisions:
            # This records every decision, so that a crash among the writes loses none.
            yield from Run(self, holds_writes=True).to_end(now)
        run = Run(self)
        yield from run.to_end(now)
        if run.questions:
            raise GraphInterrupt(run.questions)
        return run

    def _start_time(self) -> datetime:
        """The time of the first run, which is the program's clock in every later one."""
        ledger, thread = self.invocation.ledger, self.invocation.thread
        entry_id, asked = f"{self.call_id}.clock", fingerprint(self.seed)
        for entry in ledger.of_call(thread, entry_id):
            if entry.asked_fingerprint == asked:
                return datetime.fromisoformat(entry.result)
        now = datetime.now().astimezone()
        entry = LedgerEntry(thread, entry_id, asked, asked, "clock", {}, "read", NO_RUN, self.seed)
        entry.status, entry.result = "succeeded", now.isoformat()
        ledger.record(entry)
        return now


@dataclass
class Run:
    """One run of a program, from its first line."""

    program: Program
    holds_writes: bool = False
    questions: list[Interrupt] = field(default_factory=list)
    end: End = field(default_factory=End)
    printed: str = ""
    calls: InnerCalls = field(init=False)
    _count: int = 0
    _has_gap: bool = False
    """Whether the program has been given a `CallHasNoResult`."""
    _has_held_change: bool = False
    """Whether a write has been held that a later read might see."""

    def to_end(self, now: datetime) -> Flow[None]:
        program = self.program
        self.calls = InnerCalls(program.call_id, program.failed_before)
        sandbox = Sandbox(program.tools, program.invocation)
        try:
            step = yield from sandbox.start(program.code, now, program.seed)
            while isinstance(step, Call):
                try:
                    value = yield from self._call(step)
                except BadValue as error:
                    step = yield from sandbox.fail(str(error))
                else:
                    step = yield from sandbox.answer(value)
            self.end = step
        except _Stop as stop:
            self.end = End(error=str(stop))
        finally:
            self.printed = sandbox.printed
            sandbox.close()
        if self._has_gap and CallHasNoResult.__name__ in self.end.error:
            self.end = End(error=PROMPTS["uses_rejected"])

    def _call(self, asked: Call) -> Flow[Any]:
        """What the tool returns. Raises BadValue if it fails."""
        self._check_limits()
        tool = self.program.tools[asked.name]
        arguments = arguments_of(asked, schema_for(tool))
        if self._has_gap and CallHasNoResult.__name__ in json.dumps(arguments):
            raise _Stop(PROMPTS["uses_rejected"])
        if self._has_held_change and _looks_at_the_world(tool, arguments):
            raise _Stop("It is asked about once the writes before it are done.")
        call = self.calls.new(tool, arguments)
        try:
            result = yield from self.calls.make(call, tool, self.holds_writes)
        except GraphInterrupt as pause:
            return self._hold(tool, interrupts_of(pause))
        outcome = outcome_of(result)
        if outcome == "rejected":  # Leaving out one row must not stop the others.
            self._has_gap = True
            return CallHasNoResult()
        if outcome == "unknown":  # Nobody can be asked, and it may still be running.
            raise _Stop(own_text(result))
        if result.status == "error":
            raise BadValue(f"{tool.name}: {own_text(result).removeprefix('Error: ')}")
        return value_of(result, tool)

    def _hold(self, tool: BaseTool, questions: list[Interrupt]) -> CallHasNoResult:
        if not all(map(is_question, questions)):
            # LangGraph finds such answers by their position, which differs from run to run.
            raise _Stop(PROMPTS["asks_by_itself"].format(name=tool.name))
        self.questions += questions
        self.holds_writes = self._has_gap = True
        # A mail changes nothing that a later call could read.
        self._has_held_change |= kind_of(tool) != "read" and not recipient_argument(tool)
        return CallHasNoResult()

    def _check_limits(self) -> None:
        invocation = self.program.invocation
        invocation.raise_if_cancelled()
        self._count += 1
        if self._count > MAX_CALLS:
            raise _Stop(PROMPTS["too_many_calls"].format(limit=MAX_CALLS))
        if time.monotonic() > invocation.clock.deadline:
            raise _Stop(PROMPTS["out_of_time"])


def _looks_at_the_world(tool: BaseTool, arguments: dict[str, Any]) -> bool:
    """Whether the call reads or attaches something, which an earlier write may change."""
    files = file_arguments_of(tool)
    attaches = bool(files and files.attaches and arguments.get(files.attaches))
    return attaches or (kind_of(tool) == "read" and language_of(tool) != "arithmetic")

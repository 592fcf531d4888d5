"""A compiled graph that holds its thread's lock, and passes each decision to its own call."""

import logging
import re
import signal
import threading
import uuid
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import convert_to_messages
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.graph import add_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, StateSnapshot

from thinkact import flow
from thinkact.effects.questions import is_decision, is_question
from thinkact.effects.run import Clock, Run, active_run
from thinkact.errors import DecisionError, SetupError
from thinkact.flow import Flow, Source
from thinkact.growth import Memos
from thinkact.journal.contract import NO_RUN, Lease, acquire, current_lease, lease_on

Graph = CompiledStateGraph[Any, Any, Any, Any]

log = logging.getLogger("thinkact")


def durable(graph: Graph) -> Graph:
    """`graph` with one writer for each thread, synchronous checkpoints and bound decisions."""
    if not isinstance(graph, CompiledStateGraph):
        raise SetupError("durable() takes a compiled graph: durable(builder.compile(...)).")
    # The same way in which LangGraph copies a graph.
    return DurableGraph(**{k: v for k, v in vars(graph).items() if k != "__orig_class__"})


def tools_of(graph: Graph) -> dict[str, BaseTool]:
    nodes = (each.bound for each in graph.nodes.values() if isinstance(each.bound, ToolNode))
    return {name: each for node in nodes for name, each in node.tools_by_name.items()}


class DurableGraph(CompiledStateGraph[Any, Any, Any, Any]):
    def stream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Iterator[Any]:
        return flow.stream(self._run(input, config, options))

    def astream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> AsyncIterator[Any]:
        return flow.astream(self._run(input, config, options))

    def bulk_update_state(self, config: RunnableConfig, supersteps: Any) -> RunnableConfig:
        return flow.run(self._update(config, supersteps))

    async def abulk_update_state(self, config: RunnableConfig, supersteps: Any) -> RunnableConfig:
        return await flow.arun(self._update(config, supersteps))

    def _update(self, config: RunnableConfig, supersteps: Any) -> Flow[RunnableConfig]:
        run, is_nested = self._open(config)
        update, aupdate = super().bulk_update_state, super().abulk_update_state
        lease = None if is_nested else (yield from _lock(run))
        try:
            with _acting_as(run, lease):
                updating = partial(update, config, supersteps), partial(aupdate, config, supersteps)
                return (yield from flow.wait(*updating))
        finally:
            yield from _unlock(lease)

    def _run(
        self, given: Any, config: RunnableConfig | None, options: dict[str, Any]
    ) -> Flow[None]:
        run, is_nested = self._open(config)
        stream, astream = super().stream, super().astream
        if run.locks and not is_nested:
            options["durability"] = "sync"
        given = self._with_message_ids(given)
        source = Source(
            lambda: _cancelled_by_signal(stream(given, config, **options), run),
            lambda: astream(given, config, **options),
        )
        held_back: list[Any] = []
        lease = None if is_nested else (yield from _lock(run))
        try:
            if not is_nested and isinstance(given, Command) and given.resume is not None:
                yield from self._take_decisions(given.resume, config or {}, run)
            elif not is_nested and given is not None and not isinstance(given, Command):
                with _acting_as(run, lease):
                    yield from flow.offload(_leave_unknown_calls_to_the_model_node, run)
            while True:
                with _acting_as(run, lease):
                    chunk = yield from source.next()
                if chunk is Source.END:
                    break
                # A reader may answer a pause from inside its loop, so it hears of one unlocked.
                if lease and (held_back or _announces_pause(chunk)):
                    held_back.append(chunk)
                else:
                    yield chunk
        except BaseException:
            if not is_nested:
                run.cancel()
            raise
        finally:
            try:
                with _acting_as(run, lease):
                    yield from source.close()
                    if not is_nested or not run.takes_decisions:
                        yield from run.recorder.finish()
            finally:
                yield from _unlock(lease)
        while held_back:
            yield held_back.pop(0)
        if not is_nested:
            _report_unused_decisions(run)

    def _open(self, config: RunnableConfig | None) -> tuple[Run, bool]:
        """The run, and whether it is inside another graph and so on that graph's thread."""
        config = config or {}
        own = {
            **(self.config or {}).get("configurable", {}),
            **config,
            **config.get("configurable", {}),
        }
        given = own if "thread_id" in own else {**ensure_config().get("configurable", {}), **own}
        is_nested = CONFIG_KEY_CHECKPOINTER in given and bool(given.get("checkpoint_ns"))
        if is_nested and (outer := active_run.get()):
            return replace(outer, clock=Clock(), memos=Memos()), True
        run = Run.on(given.get(CONFIG_KEY_CHECKPOINTER, self.checkpointer), given.get("thread_id"))
        run.takes_decisions = not is_nested
        return run, is_nested

    def _with_message_ids(self, given: Any) -> Any:
        """With its id from the start, a message is stored once and is the same in a replay."""
        reducer = getattr(self.channels.get("messages"), "operator", None)
        if reducer is not add_messages or not isinstance(given, dict) or "messages" not in given:
            return given
        listed = given["messages"] if isinstance(given["messages"], list) else [given["messages"]]
        messages = convert_to_messages(listed)
        for message in messages:
            message.id = message.id or uuid.uuid4().hex
        return {**given, "messages": messages}

    def _take_decisions(self, answers: Any, config: RunnableConfig, run: Run) -> Flow[None]:
        if isinstance(answers, dict) and all(re.fullmatch("[0-9a-f]{32}", str(k)) for k in answers):
            run.decisions.update(answers)
        elif run.locks:
            state: StateSnapshot = yield from flow.wait(
                lambda: self.get_state(config), lambda: self.aget_state(config)
            )
            if any(map(is_question, state.interrupts)):
                raise DecisionError(
                    "This decision does not say which call it is for, so it could approve one "
                    "that you have not seen. Send Command(resume={interrupt.id: {'type': ...}})."
                )


def _leave_unknown_calls_to_the_model_node(run: Run) -> None:
    """New input drops the tasks that would have asked about them, with any subgraph's messages."""
    for effect in run.ledger.unknown(run.thread):
        run.ledger.record_decision(replace(effect, run=NO_RUN))


def _lock(run: Run) -> Flow[Lease | None]:
    """None if there is no thread, or if the caller holds it already."""
    if run.locks is None or lease_on(run.locks, run.thread):
        return None
    return (yield from acquire(run.locks, run.thread))


def _unlock(lease: Lease | None) -> Flow[None]:
    if lease:
        yield from flow.offload(lease.release)


@contextmanager
def _acting_as(run: Run, lease: Lease | None) -> Iterator[None]:
    """Only while the graph works: the code that reads its stream does not hold the lease."""
    tokens = active_run.set(run), current_lease.set(lease or current_lease.get())
    try:
        yield
    finally:
        active_run.reset(tokens[0])
        current_lease.reset(tokens[1])


def _cancelled_by_signal(chunks: Any, run: Run) -> Iterator[Any]:
    with closing(chunks):
        while True:
            with _on_interrupt(run.cancel):
                chunk = next(chunks, Source.END)
            if chunk is Source.END:
                return
            yield chunk


@contextmanager
def _on_interrupt(callback: Callable[[], None]) -> Iterator[None]:
    """On Ctrl-C LangGraph waits for its tasks, so they must hear of it before the error flies."""
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return

    def handle(number: int, frame: Any) -> None:
        try:
            previous(number, frame)
        except BaseException:
            # From another thread, since this one may be holding the future's lock.
            threading.Thread(target=callback, daemon=True).start()
            raise

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _announces_pause(chunk: Any) -> bool:
    if isinstance(chunk, tuple):
        return any(map(_announces_pause, chunk[-1:]))
    if isinstance(chunk, dict) and {"type", "ns", "data"} <= chunk.keys():
        return bool(chunk.get("interrupts")) or _announces_pause(chunk["data"])
    return isinstance(chunk, dict) and "__interrupt__" in chunk


def _report_unused_decisions(run: Run) -> None:
    if run.refusals:
        raise DecisionError(" ".join(run.refusals))
    if any(map(is_decision, run.decisions.values())):
        log.warning("A decision was ignored: its call no longer waits for it.")

"""A compiled graph that holds its thread's lock, and passes each decision to its own call."""

import logging
import signal
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.graph import Graph as Drawing
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, StateSnapshot

from thinkact import compat, flow
from thinkact.context import current_context, with_context
from thinkact.errors import DecisionError, SetupError
from thinkact.flow import Flow, Source
from thinkact.incremental import StepCache
from thinkact.invocation import Clock, Invocation
from thinkact.journal.contract import Lease, acquire, lease_on
from thinkact.limits import Limits
from thinkact.new_input import check_size, prepare_thread, with_message_ids
from thinkact.tool_calls.decisions import is_decision, is_question

Graph = CompiledStateGraph[Any, Any, Any, Any]

log = logging.getLogger("thinkact")


def durable(graph: Graph, *, limits: Limits | None = None) -> Graph:
    """Give `graph` one writer for each thread, synchronous checkpoints, and safe decisions.

    A decision is applied only to the call that it was made on. Of `limits`, those on the size of
    a new message are kept here.
    """
    if not isinstance(graph, CompiledStateGraph):
        raise SetupError("durable() takes a compiled graph: durable(builder.compile(...)).")
    copy = compat.copy_as(DurableGraph, graph)
    copy.limits = limits or copy.limits
    return copy


def limits_of(graph: Graph) -> Limits:
    return graph.limits if isinstance(graph, DurableGraph) else Limits()


class DurableGraph(CompiledStateGraph[Any, Any, Any, Any]):
    def __init__(
        self,
        *,
        limits: Limits | None = None,
        unused_edge: tuple[str, str] | None = None,
        **attributes: Any,
    ) -> None:
        super().__init__(**attributes)
        self.limits = limits or Limits()
        self.unused_edge = unused_edge
        """An edge that no run can take, which drawings leave out."""

    def get_graph(self, config: RunnableConfig | None = None, **options: Any) -> Drawing:
        return self._without_unused_edge(super().get_graph(config, **options))

    async def aget_graph(self, config: RunnableConfig | None = None, **options: Any) -> Drawing:
        return self._without_unused_edge(await super().aget_graph(config, **options))

    def _without_unused_edge(self, drawing: Drawing) -> Drawing:
        drawing.edges = [e for e in drawing.edges if (e.source, e.target) != self.unused_edge]
        return drawing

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
        invocation, is_nested = self._open(config)
        update, aupdate = super().bulk_update_state, super().abulk_update_state
        lease = None if is_nested else (yield from _lock(invocation))
        try:
            with _acting_as(invocation, lease):
                updating = partial(update, config, supersteps), partial(aupdate, config, supersteps)
                return (yield from flow.wait(*updating))
        finally:
            yield from _unlock(lease)

    def _run(
        self, given: Any, config: RunnableConfig | None, options: dict[str, Any]
    ) -> Flow[None]:
        invocation, is_nested = self._open(config)
        stream, astream = super().stream, super().astream
        if invocation.locks and not is_nested:
            options["durability"] = "sync"
        given = with_message_ids(self, given)
        if not is_nested:
            check_size(self, given, self.limits)
        source = Source(
            lambda: _cancelled_by_signal(stream(given, config, **options), invocation),
            lambda: astream(given, config, **options),
        )
        held_back: list[Any] = []
        lease = None if is_nested else (yield from _lock(invocation))
        try:
            if not is_nested and isinstance(given, Command) and given.resume is not None:
                yield from self._take_decisions(given.resume, config or {}, invocation)
            elif not is_nested and given is not None and not isinstance(given, Command):
                with _acting_as(invocation, lease):
                    yield from prepare_thread(self, config or {}, invocation)
            while True:
                with _acting_as(invocation, lease):
                    chunk = yield from source.next()
                if chunk is Source.END:
                    break
                # A reader may answer a pause from inside its loop, so the lock is released first.
                if lease and (held_back or _announces_pause(chunk)):
                    held_back.append(chunk)
                else:
                    yield chunk
        except BaseException:
            if not is_nested:
                invocation.cancel()
            raise
        finally:
            try:
                with _acting_as(invocation, lease):
                    yield from source.close()
                    if not is_nested or not invocation.is_durable:
                        yield from invocation.recorder.finish()
            finally:
                yield from _unlock(lease)
        while held_back:
            yield held_back.pop(0)
        if not is_nested:
            _report_unused_decisions(invocation)

    def _open(self, config: RunnableConfig | None) -> tuple[Invocation, bool]:
        """Start an invocation, and tell whether it is inside another graph, on its thread."""
        config = config or {}
        own = {
            **(self.config or {}).get("configurable", {}),
            **config,
            **config.get("configurable", {}),
        }
        given = own if "thread_id" in own else {**ensure_config().get("configurable", {}), **own}
        is_nested = compat.is_subgraph(given)
        if is_nested and (outer := current_context().invocation):
            return replace(outer, clock=Clock(), cache=StepCache()), True
        invocation = Invocation.on(
            compat.inherited_checkpointer(given, self.checkpointer), given.get("thread_id")
        )
        invocation.is_durable = not is_nested
        return invocation, is_nested

    def _take_decisions(
        self, answers: Any, config: RunnableConfig, invocation: Invocation
    ) -> Flow[None]:
        if compat.is_resume_map(answers):
            invocation.decisions.update(answers)
        elif invocation.locks:
            state: StateSnapshot = yield from flow.wait(
                lambda: self.get_state(config), lambda: self.aget_state(config)
            )
            if any(map(is_question, state.interrupts)):
                raise DecisionError(
                    "This decision does not say which call it is for, so it could approve one "
                    "that you have not seen. Send Command(resume={interrupt.id: {'type': ...}})."
                )


def _lock(invocation: Invocation) -> Flow[Lease | None]:
    """Lock the thread. Returns None if there is none, or if the caller holds it already."""
    if invocation.locks is None or lease_on(invocation.locks, invocation.thread):
        return None
    return (yield from acquire(invocation.locks, invocation.thread))


def _unlock(lease: Lease | None) -> Flow[None]:
    if lease:
        yield from flow.offload(lease.release)


def _acting_as(invocation: Invocation, lease: Lease | None) -> AbstractContextManager[None]:
    """Set the context while the graph works. The code that reads its stream holds no lease."""
    return with_context(invocation=invocation, lease=lease or current_context().lease)


def _cancelled_by_signal(chunks: Any, invocation: Invocation) -> Iterator[Any]:
    with closing(chunks):
        try:
            while True:
                with _on_interrupt(invocation.cancel):
                    chunk = next(chunks, Source.END)
                if chunk is Source.END:
                    return
                yield chunk
        except (KeyboardInterrupt, SystemExit):
            # The signal may come while no handler is set, and closing waits for the tasks.
            invocation.cancel()
            raise


@contextmanager
def _on_interrupt(callback: Callable[[], None]) -> Iterator[None]:
    """Call `callback` on Ctrl-C. LangGraph waits for its tasks then, so they must be told."""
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


def _report_unused_decisions(invocation: Invocation) -> None:
    if invocation.decision_errors:
        raise DecisionError(" ".join(invocation.decision_errors))
    # A server or the command has checked them, and some may be for the graph's own interrupts.
    is_checked = current_context().has_logged_decisions(invocation.thread)
    if not is_checked and any(map(is_decision, invocation.decisions.values())):
        log.warning("A decision was ignored: its call no longer waits for it.")

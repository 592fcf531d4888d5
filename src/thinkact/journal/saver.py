"""`Journal`: a LangGraph checkpointer and store, with the ledger and the rest beside them."""

import os
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping, Sequence
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.store.base import BaseStore, Op, Result

from thinkact.errors import SetupError
from thinkact.flow import finish_in_thread
from thinkact.journal.checkpoints import CheckpointSaver
from thinkact.journal.contract import LOCK_WAIT_SECONDS
from thinkact.journal.database import Database
from thinkact.journal.ledger import SqlLedger
from thinkact.journal.listing import ThreadListing
from thinkact.journal.requests import RequestStore
from thinkact.journal.sessions import SessionStore
from thinkact.journal.spans import SpanStore
from thinkact.journal.store import JournalStore
from thinkact.journal.threads import ThreadStore
from thinkact.journal.uploads import UploadStore
from thinkact.journal.watcher import ThreadWatcher

P = ParamSpec("P")
T = TypeVar("T")
_AnyAsync = Callable[..., Coroutine[Any, Any, Any]]


def open_journal(
    location: str | os.PathLike[str], *, lock_timeout: float = LOCK_WAIT_SECONDS
) -> "Journal":
    """Open or create a journal at a path or a postgresql:// URL, for sync and async use.

    It is a LangGraph checkpointer and a LangGraph store: pass it as `checkpointer`, as `store`,
    or as both. A run waits up to `lock_timeout` seconds for a thread that another run holds.
    """
    return Journal(Database(location), lock_timeout)


def _async_version(
    method: Callable[Concatenate["Journal", P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    async def awaitable(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        bound: Callable[P, T] = getattr(self, method.__name__)  # A subclass's, if it has one.
        return await finish_in_thread(partial(bound, *args, **kwargs))

    return awaitable


def _is_for_store(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """A store's method takes a namespace first, and a checkpointer's a config."""
    return not isinstance(args[0], Mapping) if args else "namespace" in kwargs


def _shared_with_store(method: Callable[..., Any]) -> Callable[..., Any]:
    """Extend a checkpointer's method to serve as the store's method of the same name too."""

    @wraps(method)
    def either(self: "Journal", /, *args: Any, **kwargs: Any) -> Any:
        if _is_for_store(args, kwargs):
            return getattr(self.store, method.__name__)(*args, **kwargs)
        return method(self, *args, **kwargs)

    return either


class Journal(CheckpointSaver, BaseStore):
    """Its public methods are LangGraph's, and `close`. Of its attributes, only `store` is public.

    `store` is the store alone, for code that a type checker is to check against `BaseStore`.
    """

    def __init__(self, database: Database, lock_timeout: float) -> None:
        super().__init__(database, lock_timeout)
        self.ledger = SqlLedger(database, self.locks, self.writer, self.serde)
        self.threads = ThreadStore(database, self.locks, self.writer, self.serde)
        self.listing = ThreadListing(database)
        self.spans = SpanStore(database, self.writer, self.serde)
        self.requests = RequestStore(database, self.locks, self.writer)
        self.store = JournalStore(database, self.serde)
        self.sessions = SessionStore(database)
        self.uploads = UploadStore(database, self.locks)
        self.watcher = ThreadWatcher(database, self.locks)

    def close(self) -> None:
        self.watcher.close()
        self.locks.close()
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def delete_thread(self, thread_id: str) -> None:
        self.threads.delete(str(thread_id))
        self._drop_cache(str(thread_id))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        self.threads.delete_runs(run_ids)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self.threads.copy(str(source_thread_id), str(target_thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if strategy not in ("keep_latest", "delete"):
            raise SetupError(f"Unknown strategy {strategy!r}. Use keep_latest or delete.")
        for thread in map(str, thread_ids):
            if strategy == "delete":
                self.delete_thread(thread)
            elif self._has_delta_channel(thread):
                raise SetupError(
                    f"The thread {thread!r} has a DeltaChannel, whose value is made from its "
                    "history, so it cannot be pruned. Delete it, or keep it whole."
                )
            else:
                self.threads.keep_latest(thread)

    def _has_delta_channel(self, thread: str) -> bool:
        latest = self.get_tuple({"configurable": {"thread_id": thread}})
        return bool(latest and latest.metadata.get("counters_since_delta_snapshot"))

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return self.store.batch(ops)

    # LangGraph's checkpointer and its store both have these four names, with other arguments.
    get = _shared_with_store(CheckpointSaver.get)
    put = _shared_with_store(CheckpointSaver.put)
    aget: _AnyAsync = wraps(CheckpointSaver.aget)(_async_version(get))
    aput: _AnyAsync = _async_version(put)

    abatch = _async_version(batch)
    aget_tuple = _async_version(CheckpointSaver.get_tuple)
    adelete_thread = _async_version(delete_thread)
    adelete_for_runs = _async_version(delete_for_runs)
    acopy_thread = _async_version(copy_thread)
    aprune = _async_version(prune)

    # Spelled out, since LangGraph looks for `task_path` in the signature.
    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await finish_in_thread(self.put_writes, config, writes, task_id, task_path)

    async def alist(
        self, config: RunnableConfig | None, **selection: Any
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, **selection)
        while checkpoint := await finish_in_thread(next, found, None):
            yield checkpoint

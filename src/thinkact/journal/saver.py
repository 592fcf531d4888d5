"""`Journal`: a LangGraph checkpointer, with the ledger, the spans and the rest beside it."""

import os
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from functools import partial
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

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
from thinkact.journal.threads import ThreadStore
from thinkact.journal.uploads import UploadStore

P = ParamSpec("P")
T = TypeVar("T")


def open_journal(
    location: str | os.PathLike[str], *, lock_timeout: float = LOCK_WAIT_SECONDS
) -> "Journal":
    """Open or create a journal at a path or a postgresql:// URL, for sync and async use.

    A run waits up to `lock_timeout` seconds for a thread that another run holds.
    """
    return Journal(Database(location), lock_timeout)


def _async_version(
    method: Callable[Concatenate["Journal", P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    async def awaitable(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        bound: Callable[P, T] = getattr(self, method.__name__)  # A subclass's, if it has one.
        return await finish_in_thread(partial(bound, *args, **kwargs))

    return awaitable


class Journal(CheckpointSaver):
    """Its public methods are LangGraph's, and `close`. Its attributes are thinkact's own."""

    def __init__(self, database: Database, lock_timeout: float) -> None:
        super().__init__(database, lock_timeout)
        self.ledger = SqlLedger(database, self.locks, self.serde)
        self.threads = ThreadStore(database, self.locks, self.serde)
        self.listing = ThreadListing(database)
        self.spans = SpanStore(database, self.locks, self.serde)
        self.requests = RequestStore(database, self.locks)
        self.sessions = SessionStore(database)
        self.uploads = UploadStore(database, self.locks)

    def close(self) -> None:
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

    aget_tuple = _async_version(CheckpointSaver.get_tuple)
    aput = _async_version(CheckpointSaver.put)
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

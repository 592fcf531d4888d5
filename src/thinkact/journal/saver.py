"""The journal as a LangGraph checkpointer."""

import os
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from functools import partial
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)

from thinkact.errors import SetupError
from thinkact.flow import finish_in_thread
from thinkact.journal.checkpoints import Address, Checkpoints
from thinkact.journal.contract import LOCK_WAIT_SECONDS
from thinkact.journal.database import Database
from thinkact.journal.ledger import SqlLedger
from thinkact.journal.listing import Listing
from thinkact.journal.locks import ThreadLocks
from thinkact.journal.requests import Requests
from thinkact.journal.spans import Spans
from thinkact.journal.threads import Threads
from thinkact.text import names_a_secret, without_secrets

P = ParamSpec("P")
T = TypeVar("T")


def open_journal(
    location: str | os.PathLike[str], *, lock_timeout: float = LOCK_WAIT_SECONDS
) -> "Journal":
    """Open or create a journal at a path or a postgresql:// URL, for sync and async use.

    A run waits up to `lock_timeout` seconds for a thread that another run holds.
    """
    return Journal(Database(location), lock_timeout)


def _off_the_loop(
    method: Callable[Concatenate["Journal", P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    async def awaitable(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        bound: Callable[P, T] = getattr(self, method.__name__)  # A subclass's, if it has one.
        return await finish_in_thread(partial(bound, *args, **kwargs))

    return awaitable


class Journal(BaseCheckpointSaver[int]):
    """Its public methods are LangGraph's, and `close`. Its attributes are thinkact's own."""

    def __init__(self, database: Database, lock_timeout: float) -> None:
        super().__init__()
        self.database = database
        self.locks = ThreadLocks(database, lock_timeout)
        self.ledger = SqlLedger(database, self.locks, self.serde)
        self.threads = Threads(database, self.locks, self.serde)
        self.listing = Listing(database)
        self.spans = Spans(database, self.locks, self.serde)
        self.requests = Requests(database, self.locks)
        self._checkpoints = Checkpoints(database, self.locks)

    def close(self) -> None:
        self.locks.close()
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._checkpoints.get(self.serde, Address.of(config))

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        before_id = get_checkpoint_id(before) if before else None
        yield from self._checkpoints.search(self.serde, config, filter or {}, before_id, limit)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        parent = Address.of(config)
        # LangGraph copies plain config values into the metadata, and keys travel in configs.
        given = get_checkpoint_metadata(config, metadata)
        kept: Any = {k: v for k, v in given.items() if k in metadata or not names_a_secret(k)}
        self._checkpoints.put(self.serde, parent, checkpoint, kept, new_versions)
        return parent.config(checkpoint["id"])

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        # A node's error is stored as its repr, which often quotes a URL.
        kept = [
            (channel, without_secrets(repr(value)) if isinstance(value, BaseException) else value)
            for channel, value in writes
        ]
        self._checkpoints.put_writes(self.serde, Address.of(config), kept, task_id, task_path)

    def delete_thread(self, thread_id: str) -> None:
        self.threads.delete(str(thread_id))
        self._checkpoints.forget(str(thread_id))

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
            elif self._needs_its_history(thread):
                raise SetupError(
                    f"The thread {thread!r} has a DeltaChannel, whose value is made from its "
                    "history, so it cannot be pruned. Delete it, or keep it whole."
                )
            else:
                self.threads.keep_latest(thread)

    def _needs_its_history(self, thread: str) -> bool:
        latest = self.get_tuple({"configurable": {"thread_id": thread}})
        return bool(latest and latest.metadata.get("counters_since_delta_snapshot"))

    aget_tuple = _off_the_loop(get_tuple)
    aput = _off_the_loop(put)
    adelete_thread = _off_the_loop(delete_thread)
    adelete_for_runs = _off_the_loop(delete_for_runs)
    acopy_thread = _off_the_loop(copy_thread)
    aprune = _off_the_loop(prune)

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
        while each := await finish_in_thread(next, found, None):
            yield each

"""Bytes stored once for each family of threads, under their own digest."""

import hashlib
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import ormsgpack
import sqlalchemy as sa
import zstandard

from thinkact.journal.database import Damaged
from thinkact.journal.sql import Sql
from thinkact.journal.tables import blobs

DIGEST_SIZE = 16
_BATCH = 2000
# Primes the compressor, since rows are too short to teach it. Part of the format: never edit it.
_COMMON_WORDS = (
    b"reasoning_content written_by finish_reason model_provider model_name cache_read "
    b"input_token_details output_token_details status error success tool_call_id content "
    b"response_metadata additional_kwargs usage_metadata input_tokens output_tokens total_tokens "
    b"thinkact model_calls seconds tool_calls langgraph.types Send name args type tool_call "
    b"~__pregel_pull, model ~__pregel_push, 0000000000, __interrupt__ __input__ __start__ "
    b"stop_reason branch:to:tools branch:to:model __pregel_tasks messages tools msgpack "
    b"channel_versions versions_seen updated_channels source loop step parents ls_integration "
    b"langchain_create_agent +00:00 provider cached_tokens call_id"
)


class _Codec:
    """Zstandard's contexts are slow to make, and each tool has a new thread, so they are shared."""

    def __init__(self) -> None:
        words = zstandard.ZstdCompressionDict(_COMMON_WORDS, zstandard.DICT_TYPE_RAWCONTENT)
        self._compressor = zstandard.ZstdCompressor(dict_data=words, write_checksum=True)
        self._decompressor = zstandard.ZstdDecompressor(dict_data=words)
        self._mutex = threading.Lock()

    def compress(self, data: bytes) -> bytes:
        with self._mutex:
            return self._compressor.compress(data)

    def decompress_each(self, bodies: Iterable[bytes]) -> list[bytes]:
        with self._mutex:
            return list(map(self._decompressor.decompress, bodies))


_codec = _Codec()


def _decompressed(bodies: Iterable[bytes]) -> list[bytes]:
    try:
        return _codec.decompress_each(bodies)
    except (zstandard.ZstdError, MemoryError) as error:
        raise Damaged("a record fails its checksum") from error


def to_body(record: Any) -> bytes:
    return _codec.compress(ormsgpack.packb(record, option=ormsgpack.OPT_REPLACE_SURROGATES))


def from_body(body: bytes) -> Any:
    return ormsgpack.unpackb(_decompressed([body])[0])


def _batches(items: Collection[Any]) -> Iterator[Sequence[Any]]:
    listed = list(items)
    return (listed[start : start + _BATCH] for start in range(0, len(listed), _BATCH))


class Blobs:
    """One family's blobs, inside one transaction."""

    def __init__(self, sql: Sql, family: int) -> None:
        self._sql, self._family = sql, family
        self._unsaved: dict[bytes, bytes] = {}
        self._fetched: dict[bytes, bytes] = {}

    def add(self, data: bytes) -> bytes:
        digest = hashlib.blake2b(data, digest_size=DIGEST_SIZE).digest()
        self._unsaved[digest] = data
        return digest

    def save(self) -> None:
        """Write what was added. Most of it is often there already, and is not compressed again."""
        for (digest,) in self._query("digest", self._unsaved):
            del self._unsaved[digest]
        rows = [
            {"family": self._family, "digest": digest, "body": _codec.compress(data)}
            # In one order, or two forks that store the same messages could deadlock.
            for digest, data in sorted(self._unsaved.items())
        ]
        if rows:
            self._sql.insert(blobs, *rows)
        self._unsaved.clear()

    def get(self, digests: Sequence[bytes]) -> list[bytes]:
        if wanted := set(digests) - self._fetched.keys():
            found = dict(self._query("digest, body", wanted))
            self._fetched.update(zip(found, _decompressed(found.values()), strict=True))
        try:
            return [self._fetched[digest] for digest in digests]
        except KeyError:
            raise Damaged("a message is missing") from None

    def keep_only(self, connection: sa.Connection, digests: set[bytes]) -> None:
        mine = blobs.c.family == self._family
        stored = set(connection.scalars(sa.select(blobs.c.digest).where(mine)))
        for batch in _batches(stored - digests):
            connection.execute(blobs.delete().where(mine, blobs.c.digest.in_(batch)))

    def _query(self, columns: str, digests: Collection[bytes]) -> Iterator[Any]:
        for batch in _batches(digests):
            is_wanted, values = self._sql.one_of(batch)
            query = f"SELECT {columns} FROM {blobs.name} WHERE family = ? AND digest {is_wanted}"
            yield from self._sql.rows(query, self._family, *values)

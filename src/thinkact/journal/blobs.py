"""Bytes stored once for each family of threads, under their own digest."""

import hashlib
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import ormsgpack
import zstandard
from langchain_core.utils.iter import batch_iterate

from thinkact.journal.database import DamagedData
from thinkact.journal.sql import Sql
from thinkact.journal.tables import blobs

DIGEST_SIZE = 16
_BATCH = 2000
_ROUND_TRIP_BYTES = 8000
"""To compress and send so many costs about as much as to ask Postgres whether it has them."""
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

# Zstandard's contexts are slow to make, and each tool has a new thread, so they are shared.
_dictionary = zstandard.ZstdCompressionDict(_COMMON_WORDS, zstandard.DICT_TYPE_RAWCONTENT)
_compressor = zstandard.ZstdCompressor(dict_data=_dictionary, write_checksum=True)
_decompressor = zstandard.ZstdDecompressor(dict_data=_dictionary)
_zstandard_mutex = threading.Lock()


def compress(data: bytes) -> bytes:
    with _zstandard_mutex:
        return _compressor.compress(data)


def decompress(bodies: Iterable[bytes]) -> list[bytes]:
    try:
        with _zstandard_mutex:
            return list(map(_decompressor.decompress, bodies))
    except (zstandard.ZstdError, MemoryError) as error:
        raise DamagedData("a record fails its checksum") from error


def to_body(record: Any) -> bytes:
    """Pack and compress a record for a table's `body` column."""
    return compress(ormsgpack.packb(record, option=ormsgpack.OPT_REPLACE_SURROGATES))


def from_body(body: bytes) -> Any:
    return ormsgpack.unpackb(decompress([body])[0])


class NewBlobs(dict[bytes, bytes]):
    """Blobs that are yet to be saved, by their digests."""

    def add(self, data: bytes) -> bytes:
        digest = hashlib.blake2b(data, digest_size=DIGEST_SIZE).digest()
        self[digest] = data
        return digest


class BlobStore:
    """One family's blobs, inside one transaction."""

    def __init__(self, sql: Sql, family: int) -> None:
        self._sql, self._family = sql, family
        self._fetched: dict[bytes, bytes] = {}

    def save(self, new: NewBlobs) -> None:
        """Most of them are often there already, and are not compressed again."""
        is_worth_asking = self._sql.is_sqlite or sum(map(len, new.values())) > _ROUND_TRIP_BYTES
        found = self._on_digests("SELECT digest", new) if is_worth_asking else []
        stored = {digest for (digest,) in found}
        rows = [
            {"family": self._family, "digest": digest, "body": compress(new[digest])}
            # In one order, or two forks that store the same messages could deadlock.
            for digest in sorted(new.keys() - stored)
        ]
        if rows:
            self._sql.insert(blobs, *rows)

    def get(self, digests: Sequence[bytes]) -> list[bytes]:
        if wanted := set(digests) - self._fetched.keys():
            found = dict(self._on_digests("SELECT digest, body", wanted))
            self._fetched.update(zip(found, decompress(found.values()), strict=True))
        try:
            return [self._fetched[digest] for digest in digests]
        except KeyError:
            raise DamagedData("a message is missing") from None

    def keep_only(self, digests: set[bytes]) -> None:
        rows = self._sql.rows("SELECT digest FROM thinkact_blobs WHERE family = ?", self._family)
        self._on_digests("DELETE", {digest for (digest,) in rows} - digests)

    def _on_digests(self, action: str, digests: Iterable[bytes]) -> list[Any]:
        """Select or delete blobs, in batches, since a query takes only so many values."""
        rows = []
        for part in batch_iterate(_BATCH, digests):
            is_wanted, values = self._sql.one_of(part)
            query = f"{action} FROM thinkact_blobs WHERE family = ? AND digest {is_wanted}"
            rows += self._sql.rows(query, self._family, *values)
        return rows

"""Channel values as small references to blobs.

A list of messages is a tree of digests. Every eight make a node, and so on upwards, and a
checkpoint holds only the few digests that are left over at each level. So a longer list, an
edited one and a fork's all share nearly every node, and a list loads in a handful of queries.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import ormsgpack
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.serde.base import SerializerProtocol

from thinkact.incremental import MessageSnapshot, SeenMessages
from thinkact.journal.blobs import DIGEST_SIZE, BlobStore, NewBlobs
from thinkact.journal.sql import Sql
from thinkact.text import in_strings

Reference = list[Any]
"""How a value is stored, as one of the four forms below, and its content in that form."""

_INLINE, _BLOB, _MESSAGES, _DICT = range(4)
_MAX_INLINE_BYTES = 400
_FAN_OUT = 8
_REQUIRED = ("content", "tool_call_id")
_setattr = object.__setattr__
_CLASSES: dict[str, type[BaseMessage]] = {
    "ai": AIMessage,
    "human": HumanMessage,
    "system": SystemMessage,
    "tool": ToolMessage,
}


@dataclass
class StoredList:
    """A list as it was last stored, so that the next checkpoint encodes only what is new."""

    seen: SeenMessages = field(default_factory=MessageSnapshot)
    levels: list[list[bytes]] = field(default_factory=lambda: [[]])

    def follow_loaded(self, reference: Reference, value: Any) -> None:
        """Watch the copies that were loaded from this list's `reference`, and not the originals."""
        if reference[0] == _MESSAGES:
            self.seen.messages = list(value)


def _is_message_list(value: Any) -> bool:
    if type(value) is not list or not value:
        return False
    return all(issubclass(kind, BaseMessage) for kind in set(map(type, value)))


@cache
def _defaults(message_type: str) -> tuple[dict[str, Any], list[str]]:
    """A message's default fields, and the names of those that it must not share."""
    defaults = vars(_CLASSES[message_type].model_construct(content="", tool_call_id=""))
    return defaults, [name for name, value in defaults.items() if isinstance(value, dict | list)]


def _fields_of(message: BaseMessage) -> dict[str, Any]:
    """Those that differ from their defaults. `model_dump` would turn objects in them into dicts."""
    defaults, _ = _defaults(message.type)
    fields = {
        name: value
        for name, value in vars(message).items()
        if name in _REQUIRED
        or name not in defaults
        or type(value) is not type(defaults[name])
        or value != defaults[name]
    }
    fields["content"] = in_strings(message.content, _without_surrogates)
    return fields | (message.model_extra or {})


def _without_surrogates(text: str) -> str:
    """A message's text is shown and sent, where a lone surrogate cannot go."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _construct_message(message_type: str, stored: dict[str, Any]) -> BaseMessage:
    """Like `model_construct`, at a fifth of the cost. The fields were valid when stored."""
    message_class = _CLASSES[message_type]
    defaults, mutable = _defaults(message_type)
    fields = {**defaults, **stored}
    if len(fields) > len(defaults):
        return message_class(**stored)  # It has extra fields.
    for name in mutable:
        if name not in stored:
            fields[name] = defaults[name].copy()
    message = message_class.__new__(message_class)
    _setattr(message, "__dict__", fields)
    _setattr(message, "__pydantic_fields_set__", set(stored))
    _setattr(message, "__pydantic_extra__", {})
    _setattr(message, "__pydantic_private__", None)
    return message


def _split_digests(joined: bytes) -> list[bytes]:
    return [joined[start : start + DIGEST_SIZE] for start in range(0, len(joined), DIGEST_SIZE)]


@dataclass
class ValueWriter:
    """Encodes values. The references are good once the `blobs` are saved."""

    serde: SerializerProtocol
    blobs: NewBlobs = field(default_factory=NewBlobs)

    def store(self, value: Any, earlier: StoredList | None = None) -> Reference:
        if isinstance(value, BaseMessage):
            return [_BLOB, self._store_message(value)]
        if _is_message_list(value):
            return [_MESSAGES, self._store_list(value, earlier)]
        if (
            type(value) is dict
            and any(map(_is_message_list, value.values()))
            and all(type(key) is str and key.isascii() for key in value)
        ):
            return [_DICT, {key: self.store(item) for key, item in value.items()}]
        encoded = self.serde.dumps_typed(value)
        if len(encoded[1]) <= _MAX_INLINE_BYTES:
            return [_INLINE, encoded]
        return [_BLOB, self.blobs.add(ormsgpack.packb(encoded))]

    def inline(self, value: Any) -> Reference:
        return [_INLINE, self.serde.dumps_typed(value)]

    def _store_message(self, message: BaseMessage) -> bytes:
        if _CLASSES.get(message.type) is not type(message):
            return self.blobs.add(ormsgpack.packb(self.serde.dumps_typed(message)))
        fields = _fields_of(message)
        return self.blobs.add(ormsgpack.packb((*self.serde.dumps_typed(fields), message.type)))

    def _store_list(self, messages: list[BaseMessage], earlier: StoredList | None) -> list[bytes]:
        """Store the new messages and nodes. Returns the digests left over at each level."""
        kept = earlier.seen.advance(messages) if earlier else 0
        stored = earlier or StoredList()
        stored.levels[0][kept:] = map(self._store_message, messages[kept:])
        left_over = []
        for height, level in enumerate(stored.levels):
            kept, whole = kept // _FAN_OUT, len(level) // _FAN_OUT
            left_over.append(b"".join(level[whole * _FAN_OUT :]))
            if not whole:
                del stored.levels[height + 1 :]
                break
            if height + 1 == len(stored.levels):
                stored.levels.append([])
            stored.levels[height + 1][kept:] = (
                self.blobs.add(b"".join(level[node * _FAN_OUT : (node + 1) * _FAN_OUT]))
                for node in range(kept, whole)
            )
        return left_over


class ValueReader:
    """Loads one family's values, inside one transaction."""

    def __init__(self, sql: Sql, family: int, serde: SerializerProtocol) -> None:
        self.blobs, self.serde = BlobStore(sql, family), serde

    def load(self, reference: Reference) -> Any:
        form, content = reference
        if form == _INLINE:
            return self.serde.loads_typed(tuple(content))
        if form == _DICT:
            return {key: self.load(item) for key, item in content.items()}
        if form == _BLOB:
            return self._decode(self.blobs.get([content])[0])
        return [self._decode(data) for data in self.blobs.get(self._leaves(content, None))]

    def collect_digests(self, reference: Reference, used: set[bytes]) -> None:
        """Add every blob that `reference` needs to `used`."""
        form, content = reference
        if form == _BLOB:
            used.add(content)
        elif form == _MESSAGES:
            used.update(self._leaves(content, used))
        elif form == _DICT:
            for item in content.values():
                self.collect_digests(item, used)

    def _decode(self, data: bytes) -> Any:
        encoding, encoded, *message_type = ormsgpack.unpackb(data)
        value = self.serde.loads_typed((encoding, encoded))
        return _construct_message(message_type[0], value) if message_type else value

    def _leaves(self, left_over: list[bytes], seen: set[bytes] | None) -> list[bytes]:
        """The messages' digests in order. With `seen`, only those under nodes not yet in it."""
        digests: list[bytes] = []
        for joined in reversed(left_over):
            if seen is not None:
                digests = [digest for digest in digests if digest not in seen]
                seen.update(digests)
            digests = _split_digests(b"".join(self.blobs.get(digests)) + joined)
        return digests

"""A value comes back from the journal as it went in, or is refused when it is written.

Plain data is stored as LangGraph stores it. Its serializer would change much else: a tuple, a time
zone, an object inside a model. Such a value is first made plain, with a tag on each special part.
"""

import logging
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, time, timezone
from enum import Enum
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any
from zoneinfo import ZoneInfo

import ormsgpack
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from thinkact import compat
from thinkact.errors import UnstorableValue
from thinkact.journal import classes
from thinkact.journal.classes import ClassName
from thinkact.lazy import is_instance

# These, the tags and the order of their parts belong to the journal's format.
_TAGGED = "tagged"
_TAG, _PARTS = 0, 1  # Keys that no plain dict has.

_ONLY_PLAIN = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_TUPLE
    | ormsgpack.OPT_PASSTHROUGH_UUID
)
_BINARY_MARKERS = b"\xc4\xc5\xc6"

log = logging.getLogger("thinkact")


def _items(value: Any) -> list[Any]:
    return [list(value)]


def _pairs(value: Any) -> list[Any]:
    return [[list(pair) for pair in value.items()]]


def _clock_parts(value: datetime | time) -> list[Any]:
    zone = value.tzinfo
    is_standard = zone is None or isinstance(zone, timezone | ZoneInfo)
    if zone and not is_standard and (offset := zone.utcoffset(None)) is not None:
        zone = timezone(offset)  # Another library's fixed offset, such as Pydantic's.
    return [value.replace(tzinfo=None).isoformat(), zone, value.fold]


def _clock(kind: type[datetime | time], text: str, zone: Any, fold: int) -> Any:
    return kind.fromisoformat(text).replace(tzinfo=zone, fold=fold)


def _send(node: str, arg: Any, timeout: Any) -> Any:
    from langgraph.types import Send  # Slow to load, and most checkpoints do not need it.

    return Send(node, arg, timeout=timeout)


# For each type: how to take a value apart, and how to make it from the parts. Its name is its tag.
_BUILT_IN: dict[type, tuple[Callable[[Any], list[Any]], Callable[..., Any]]] = {
    int: (lambda number: [hex(number)], partial(int, base=16)),
    str: (
        lambda text: [text.encode(errors="surrogatepass")],
        lambda data: data.decode(errors="surrogatepass"),
    ),
    bytearray: (lambda data: [bytes(data)], bytearray),
    complex: (lambda number: [number.real, number.imag], complex),
    Fraction: (lambda number: [number.numerator, number.denominator], Fraction),
    range: (lambda steps: [steps.start, steps.stop, steps.step], range),
    tuple: (_items, tuple),
    set: (_items, set),
    frozenset: (_items, frozenset),
    deque: (lambda items: [list(items), items.maxlen], deque),
    dict: (_pairs, dict),
    OrderedDict: (_pairs, OrderedDict),
    Counter: (_pairs, lambda pairs: Counter(dict(pairs))),
    defaultdict: (lambda items: [items.default_factory, *_pairs(items)], defaultdict),
    datetime: (_clock_parts, partial(_clock, datetime)),
    time: (_clock_parts, partial(_clock, time)),
}
_MAKERS = {kind.__name__: make for kind, (_, make) in _BUILT_IN.items()}
_MAKERS |= {"Send": _send, "numpy_scalar": lambda array: array[0]}
_FACTORIES = {kind.__name__: kind for kind in (list, float, bool, *_BUILT_IN)}
_IMMUTABLE_BASES = (str, int, float, bytes, tuple, frozenset)
_MUTABLE_BASES: tuple[Any, ...] = (OrderedDict, dict, list, set)
# `str(value)` and `dict(value)` would go through the subclass's own methods.
_RAW_CONTENT: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    dict: lambda value: dict(dict.items(value)),
}


class ExactSerializer(JsonPlusSerializer):
    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        if _is_plain(obj):
            return super().dumps_typed(obj)
        try:
            return _TAGGED, ormsgpack.packb(self._encode(obj), option=ormsgpack.OPT_NON_STR_KEYS)
        except UnstorableValue:
            raise
        except (RecursionError, ormsgpack.MsgpackEncodeError):
            raise _refusal(obj, "it holds itself, or is nested too deeply") from None

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        if data[0] != _TAGGED:
            return super().loads_typed(data)
        return self._decode(ormsgpack.unpackb(data[1], option=ormsgpack.OPT_NON_STR_KEYS))

    def _encode(self, value: Any) -> Any:
        kind = type(value)
        if kind is list:
            return [self._encode(item) for item in value]
        if kind is dict and all(type(key) is str and _is_plain(key) for key in value):
            return {key: self._encode(item) for key, item in value.items()}
        if value is None or (kind in (str, int, float, bool, bytes) and _is_plain(value)):
            return value
        if kind in _BUILT_IN:
            return self._tagged(kind.__name__, *_BUILT_IN[kind][0](value))
        if (kind.__module__, kind.__name__) == ("langgraph.types", "Send"):  # One for each call.
            return self._tagged("Send", value.node, value.arg, value.timeout)
        if kind is type and value in _FACTORIES.values():
            return self._tagged("type", value.__name__)
        if is_instance(value, "numpy.generic"):
            return self._tagged("numpy_scalar", value.reshape(1))
        try:
            tagged = self._encode_object(value)
        except UnstorableValue:
            # The class may leave that part out of its dump, and make it anew when it is built.
            if tagged := self._as_langgraph_would(value):
                return tagged
            raise
        if tagged := tagged or self._as_langgraph_would(value):
            return tagged
        raise _refusal(value, "it is not msgpack serializable without loss")

    def _tagged(self, tag: str, *parts: Any) -> dict[int, Any]:
        return {_TAG: tag, _PARTS: self._encode(list(parts))}

    def _encode_object(self, value: Any) -> dict[int, Any] | None:
        """Tag an object with its class's name. None if its state cannot be read and restored."""
        if compat.is_transcript(value):
            return None
        if isinstance(value, type):
            return self._tagged("class", list(classes.name_of(value)), value.__qualname__)
        name = list(classes.name_of(type(value)))
        if isinstance(value, Enum):
            return self._tagged("enum", name, value.value)
        if (content := _content_of_subclass(value)) is not None:
            return self._tagged("subclass", name, content, classes.attributes_of(value))
        names = classes.field_names(value)
        if names is None or not classes.is_made_plainly(value):
            return None
        others = classes.attributes_of(value)
        values = {field: others.pop(field) for field in names if field in others}
        return self._tagged("object", name, values, others, names)

    def _as_langgraph_would(self, value: Any) -> dict[int, Any] | None:
        """For a UUID, a Decimal, a path, an array and the like. None if it comes back changed."""
        with suppress(Exception):
            stored = super().dumps_typed(value)
            if self._is_same(value, super().loads_typed(stored)):
                return self._tagged("langgraph", *stored)
        return None

    def _is_same(self, value: Any, loaded: Any) -> bool:
        # `==` alone misses a time zone, and fails on NaN and arrays. `repr` alone misses a field.
        if type(loaded) is not type(value) or repr(loaded) != repr(value):
            return False
        if (names := classes.field_names(value)) is None:
            return True
        if any(getattr(value, name) != getattr(loaded, name) for name in names):
            return False
        return self._beside_fields(value) == self._beside_fields(loaded)

    def _beside_fields(self, value: Any) -> dict[str, Any]:
        """Its other attributes as they are stored. One such as a lock counts by its type alone."""
        found = {}
        for name, attribute in classes.attributes_beside_fields(value).items():
            try:
                found[name] = self._encode(attribute)
            except UnstorableValue:
                found[name] = type(attribute)
        return found

    def _decode(self, node: Any) -> Any:
        if type(node) is list:
            return [self._decode(item) for item in node]
        if type(node) is not dict:
            return node
        if _TAG not in node:
            return {key: self._decode(item) for key, item in node.items()}
        tag, parts = node[_TAG], self._decode(node[_PARTS])
        if tag in _MAKERS:
            return _MAKERS[tag](*parts)
        if tag == "type":
            return _FACTORIES[parts[0]]
        if tag == "langgraph":
            return super().loads_typed(tuple(parts))
        name, content, *rest = parts
        try:
            cls = classes.find_class(ClassName(*name), partial(compat.may_construct, self))
            return _OBJECT_MAKERS[tag](cls, content, *rest)
        except Exception as error:
            # The thread must still open, as in a process that lacks the application's code.
            _warn_once(".".join(name[:2]), type(error).__name__)
            return content


def pack_if_plain(value: Any) -> bytes | None:
    try:
        return ormsgpack.packb(value, option=_ONLY_PLAIN)
    except ormsgpack.MsgpackEncodeError:
        return None


def _is_plain(value: Any) -> bool:
    """Whether it is JSON or bytes throughout. Packing it is the quickest way to find out."""
    if (packed := pack_if_plain(value)) is None:
        return False
    return not (any(map(packed.__contains__, _BINARY_MARKERS)) and _holds_buffer(value))


def _holds_buffer(value: Any) -> bool:
    """msgpack takes these for bytes."""
    if type(value) in (list, dict):
        return any(map(_holds_buffer, value.values() if type(value) is dict else value))
    return type(value) in (bytearray, memoryview)


def _content_of_subclass(value: Any) -> Any:
    """For a subclass of a built-in type, such as a named tuple: its content, as that type."""
    base = next((b for b in (*_IMMUTABLE_BASES, *_MUTABLE_BASES) if isinstance(value, b)), None)
    if base is None or isinstance(value, defaultdict):
        return None
    with suppress(TypeError):  # One that is written in C cannot be made this way.
        content = _RAW_CONTENT.get(base, base)(value)
        _make_subclass(type(value), content, {})
        return content
    return None


def _make_subclass(cls: type, content: Any, attributes: dict[str, Any]) -> Any:
    base: Any = type(content)
    value = base.__new__(cls, content)
    if base in _MUTABLE_BASES:
        base.__init__(value, content)
    if hasattr(cls, "_fields") and len(cls._fields) != len(content):
        value = cls(*content)  # The named tuple has changed, so its defaults are needed.
    return classes.with_attributes(value, attributes)


def _make_enum(cls: type, value: Any) -> Enum:
    if not issubclass(cls, Enum):
        raise LookupError("it is no longer an enum")
    return cls(value)


_OBJECT_MAKERS: dict[str, Callable[..., Any]] = {
    "class": lambda cls, _: cls,
    "enum": _make_enum,
    "subclass": _make_subclass,
    "object": classes.restore,
}


def _refusal(value: Any, reason: str) -> UnstorableValue:
    return UnstorableValue(
        f"The journal cannot store a value of type {type(value).__qualname__}: {reason}. "
        "Use plain data, a dataclass or a Pydantic model, and for a time zone a ZoneInfo. "
        "The thread keeps its earlier steps."
    )


@lru_cache(maxsize=1000)
def _warn_once(name: str, error: str) -> None:
    log.warning("The class %s cannot be used here (%s), so only its data is loaded.", name, error)

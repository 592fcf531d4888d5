"""What a served run is given beside its messages: LangGraph's runtime context, and the user."""

import json
import typing
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

import typing_extensions
from langchain_core.runnables import RunnableConfig
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from thinkact.errors import SetupError
from thinkact.graph import Graph

_MAX_CONTEXT_CHARS = 1_000_000


@dataclass(frozen=True)
class ServerUser:
    """A user in the form of LangGraph's `BaseUser`, which is read as an object or a mapping."""

    identity: str
    display_name: str
    is_authenticated: bool = True
    permissions: Sequence[str] = ()

    def __iter__(self) -> Iterator[str]:
        return (field.name for field in fields(self))

    def __contains__(self, key: str) -> bool:
        return key in vars(self)

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def get(self, key: str, default: Any = None) -> Any:
        return vars(self).get(key, default)


def run_config(thread: str, user: str | None) -> RunnableConfig:
    """LangGraph makes `runtime.server_info.user` of the user. A request sets nothing here."""
    known = {"langgraph_auth_user": ServerUser(user, user)} if user else {}
    return {"configurable": {"thread_id": thread, **known}}


def hide_context_in_warnings() -> None:
    """Keep Pydantic from printing the context for each call of a tool with a bare `ToolRuntime`.

    It holds for the whole process: the warning comes from LangChain's own tools node, in any
    thread, and `warnings.catch_warnings` is not safe across threads.
    """
    warnings.filterwarnings("ignore", "(?s)Pydantic serializer warnings:.*field_name='context'")


def context_fields(agent: Graph) -> set[str]:
    """The names in the graph's `context_schema`."""
    classes = getattr(agent.context_schema, "__mro__", ())
    names = getattr(agent.context_schema, "model_fields", None)
    return set(names or (name for cls in classes for name in getattr(cls, "__annotations__", ())))


def parse_context(given: dict[str, Any] | None, agent: Graph) -> Any:
    """Make the graph's context of JSON. An error quotes no value, since it may be a secret."""
    if given is None or not (given or agent.context_schema):
        return None
    schema: Any = agent.context_schema
    if schema is None:
        raise SetupError("This agent takes no context. Leave it out, or set a context_schema.")
    if len(json.dumps(given, ensure_ascii=False)) > _MAX_CONTEXT_CHARS:
        raise SetupError(f"The context is over {_MAX_CONTEXT_CHARS:,} characters. Send less.")
    # Pydantic would drop a misspelt name, and its field would silently keep the default.
    extra = getattr(schema, "model_config", {}).get("extra")
    try:
        return _adapter(schema).validate_python([given], extra=None if extra else "forbid")[0]
    except ValidationError as error:
        faults = error.errors()[:5]
        causes = (".".join(map(str, ["context", *f["loc"][1:]])) + f": {f['msg']}" for f in faults)
        raise SetupError(f"The context does not fit this agent. {'; '.join(causes)}.") from None
    except PydanticUserError as error:
        raise SetupError(f"The agent's context_schema cannot check JSON: {error.message}") from None


@cache
def _adapter(schema: Any) -> TypeAdapter[Any]:
    if typing.is_typeddict(schema):  # Before Python 3.12, Pydantic takes only the backport.
        backport: Any = typing_extensions.TypedDict
        hints = typing.get_type_hints(schema, include_extras=True)
        schema = backport(schema.__name__, hints, total=schema.__total__)
    # In a list, since Pydantic takes no config beside a dataclass itself.
    return TypeAdapter(list[schema], config=ConfigDict(arbitrary_types_allowed=True))

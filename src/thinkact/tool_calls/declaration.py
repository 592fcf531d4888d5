"""Declaring what a tool does to the world."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal, Protocol, get_args, get_type_hints, overload

from langchain_core.tools import BaseTool
from langchain_core.tools import tool as langchain_tool
from pydantic import BaseModel, PydanticUserError, TypeAdapter, create_model

from thinkact.errors import SetupError
from thinkact.journal.contract import FileUse, Kind
from thinkact.resources import resource_of, works_on

Declared = Literal["read", "idempotent", "write"]
Toolable = Callable[..., Any] | BaseTool

CHANGING = ("write", "idempotent")
"""The effects that change the world."""
INNER_TOOLS = "inner_tools"
"""In the metadata of a tool that runs an agent or a program: that of its own tools, by name."""
RUN_PYTHON = "run_python"
_RESERVED_NAMES = ("callbacks", "run_manager", "args", "kwargs")


@overload
def tool(
    function: Toolable,
    /,
    *,
    effect: Declared | None = None,
    timeout: float | None = None,
    destinations: Collection[str] | None = None,
    **options: Any,
) -> BaseTool: ...


@overload
def tool(
    name: str | None = None,
    /,
    *,
    effect: Declared | None = None,
    timeout: float | None = None,
    destinations: Collection[str] | None = None,
    **options: Any,
) -> Callable[[Toolable], BaseTool]: ...


def tool(
    target: Toolable | str | None = None,
    /,
    *,
    effect: Declared | None = None,
    timeout: float | None = None,
    destinations: Collection[str] | None = None,
    **options: Any,
) -> BaseTool | Callable[[Toolable], BaseTool]:
    """Make a LangChain tool from a function, or declare the effect of an existing tool.

    `effect` is "read" (changes nothing), "idempotent" (safe to do again) or "write". `timeout` is
    in seconds. `destinations` names the arguments that say where a call goes, for `approve="auto"`.
    Other options, such as `return_direct`, are those of LangChain's `tool`.
    """
    if effect is not None and effect not in get_args(Declared):
        raise SetupError(f"Unknown effect {effect!r}. Use read, idempotent or write.")
    if timeout is not None and not timeout > 0:
        raise SetupError(f"A tool's timeout is a positive number of seconds, not {timeout!r}.")
    if destinations is not None:
        destinations = [destinations] if isinstance(destinations, str) else list(destinations)
    stated = {"effect": effect, "timeout": timeout, "destinations": destinations}
    declared = {key: value for key, value in stated.items() if value is not None}

    def declare(source: Toolable) -> BaseTool:
        name = target if isinstance(target, str) else None
        if isinstance(source, BaseTool):
            made = source.model_copy(update={**options, "name": name or source.name})
        else:
            made = _from_function(source, name, options)
        for argument in (name for name in destinations or () if name not in made.args):
            raise SetupError(
                f"destinations names {argument!r}, but {made.name} takes: {', '.join(made.args)}."
            )
        made.metadata = {**(made.metadata or {}), **declared}
        return made

    return declare if target is None or isinstance(target, str) else declare(target)


def _from_function(
    function: Callable[..., Any], name: str | None, options: dict[str, Any]
) -> BaseTool:
    name = name or getattr(function, "__name__", "")
    if not callable(function) or not name or name == "<lambda>":
        raise SetupError(f"A tool is a named function or a LangChain tool, not {function!r}.")
    if not function.__doc__:
        options = {"description": name.replace("_", " "), **options}
    made: BaseTool = langchain_tool(name, **options)(function)
    if "args_schema" not in options:
        _restore_parameters(made, function)
    return made


def _restore_parameters(made: BaseTool, function: Callable[..., Any]) -> None:
    """Give the model the parameters that LangChain hides or renames because of their names."""
    model, restored = made.args_schema, dict[str, Any]()
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        return
    for name, parameter in inspect.signature(function).parameters.items():
        is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if name in _RESERVED_NAMES and is_named:
            hint = get_type_hints(function, include_extras=True).get(name, Any)
            if _is_data(hint):
                has_default = parameter.default is not parameter.empty
                restored[name] = hint, parameter.default if has_default else ...
    if restored:
        renamed = {f"v__{name}" for name in restored}
        fields = {name: (field.annotation, field) for name, field in model.model_fields.items()}
        kept: dict[str, Any] = {
            name: field for name, field in fields.items() if name not in renamed
        }
        made.args_schema = create_model(
            made.name, __config__=model.model_config, __doc__=model.__doc__, **kept, **restored
        )


def _is_data(hint: Any) -> bool:
    """Whether it is a type of JSON value, which LangChain's callbacks are not."""
    try:
        return bool(TypeAdapter(hint).json_schema())
    except PydanticUserError:
        return False


def as_tool(source: Toolable) -> BaseTool:
    return source if isinstance(source, BaseTool) else tool(source)


def _metadata(declared: object) -> dict[str, Any]:
    return getattr(declared, "metadata", None) or {}


def kind_of(declared: BaseTool | None) -> Kind:
    effect: Kind = _metadata(declared).get("effect", "undeclared")
    return effect if effect in get_args(Declared) else "undeclared"


def destinations_of(declared: BaseTool) -> list[str] | None:
    return _metadata(declared).get("destinations")


def is_agent(declared: object) -> bool:
    return INNER_TOOLS in _metadata(declared)


def effects_within(declared: BaseTool) -> dict[str, str | None]:
    """Map a tool's name to its effect, and for a subagent those of its tools, at any depth."""
    found: dict[str, str | None] = {}
    due = [(declared.name, _metadata(declared))]
    for name, details in due:
        if found.get(name) != "write":
            found[name] = None if INNER_TOOLS in details else details.get("effect")
        due += details.get(INNER_TOOLS, {}).items()
    return found


def writing_names(declared: object) -> set[str]:
    """The names of a tool and of a subagent's tools, as far as they can write."""
    if not isinstance(declared, BaseTool):
        return set()
    names = {name for name, kind in effects_within(declared).items() if kind == "write"}
    return names and names | {declared.name}


def language_of(declared: BaseTool | None, argument: str = "") -> str | None:
    """The language of a tool's code, or of one argument: "sql", "arithmetic" or "python"."""
    if argument == "query" and "saves" in _metadata(declared):
        return "sql"
    return _metadata(declared).get("language")


def in_language(language: str, **details: Any) -> Callable[[BaseTool], BaseTool]:
    """Declare a tool's argument to be code.

    For the guided loop, `brief` is a short description, `topics` are the names in its data, and
    `quantities` are those of the columns that can be added up.
    """

    def declare(made: BaseTool) -> BaseTool:
        made.metadata = {**_metadata(made), "language": language, **details}
        return made

    return declare


class Folder(Protocol):
    """What a call needs of `tools.workdir.Workdir`."""

    def to_attach(self, names: list[str]) -> list[FileUse]: ...

    def to_write(self, name: str) -> FileUse: ...

    def is_name_of(self, name: str, path: str) -> bool: ...


@dataclass(frozen=True)
class FileArguments:
    folder: Folder
    attaches: str | None
    """The argument that lists the files whose content the call sends out."""
    writes: str | None
    """The argument that names the file which the call writes with `Workdir.write_whole`."""
    adds_to_data: bool
    """Whether a new file in the folder is read as the user's data from then on."""


def uses_files(
    folder: Folder,
    *,
    attaches: str | None = None,
    writes: str | None = None,
    adds_to_data: bool = False,
) -> Callable[[BaseTool], BaseTool]:
    """Declare the arguments that name files, so that an approval shows them and is bound to them.

    Put it above `@tool`.
    """
    return works_on(folder, FileArguments(folder, attaches, writes, adds_to_data))


def file_arguments_of(declared: BaseTool | None) -> FileArguments | None:
    return resource_of(declared, FileArguments)


@dataclass(frozen=True)
class ProgramTools:
    """The resource of a tool that runs programs: the tools that they can call."""

    tools: list[BaseTool]
    remake: Callable[[BaseTool, list[BaseTool], Collection[str]], BaseTool]
    """Copies that tool with other functions, given the names that it need not describe."""


def program_tools_of(declared: Any) -> list[BaseTool] | None:
    found = resource_of(declared, ProgramTools)
    return found.tools if found else None


def only_sends(declared: BaseTool) -> bool:
    """Whether a write changes nothing that a tool could read afterwards, as with a mail."""
    return bool(_metadata(declared).get("only_sends"))


def omitted_if_empty(declared: BaseTool) -> Collection[str]:
    """The optional arguments that are no part of a call, or of its approval, while empty."""
    names: Collection[str] = _metadata(declared).get("omitted_if_empty", ())
    return names


def timeout_of(declared: BaseTool | None, default: float) -> float:
    return float(_metadata(declared).get("timeout") or default)

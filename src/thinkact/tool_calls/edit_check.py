"""Refusing a person's edit for a fault that the tool would find only when it runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.tools import BaseTool, ToolException

from thinkact.context import current_context
from thinkact.resources import resource_of
from thinkact.tool_calls.declaration import file_arguments_of


@dataclass(frozen=True)
class EditCheck:
    """A tool's resource. In a program, one mistyped address would stop all later calls."""

    check: Callable[[dict[str, Any]], object]
    """Raises ToolException if the tool would refuse these arguments."""


def check_edit(tool: BaseTool | None, arguments: dict[str, Any]) -> None:
    try:
        if declared := resource_of(tool, EditCheck):
            declared.check(arguments)
        _check_files(tool, arguments)
    except ToolException as error:
        raise ValueError(str(error).removesuffix(".")) from None


def _check_files(tool: BaseTool | None, arguments: dict[str, Any]) -> None:
    # An evaluation only pretends to save, so there is nothing to look at.
    if not (declared := file_arguments_of(tool)) or current_context().dry_run.skips_effects:
        return
    if isinstance(name := arguments.get(declared.writes or ""), str):
        declared.folder.to_write(name)
    if names := arguments.get(declared.attaches or ""):
        declared.folder.to_attach([names] if isinstance(names, str) else names)

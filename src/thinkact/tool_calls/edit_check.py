"""Refusing a person's edit for a fault that the tool would find only when it runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.tools import BaseTool, ToolException

from thinkact.resources import resource_of


@dataclass(frozen=True)
class EditCheck:
    """A tool's resource. In a program, one mistyped address would stop all later calls."""

    check: Callable[[dict[str, Any]], object]
    """Raises ToolException if the tool would refuse these arguments."""


def check_edit(tool: BaseTool | None, arguments: dict[str, Any]) -> None:
    try:
        if declared := resource_of(tool, EditCheck):
            declared.check(arguments)
    except ToolException as error:
        raise ValueError(str(error).removesuffix(".")) from None

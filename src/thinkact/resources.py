"""What a tool works on, such as its folder or its database.

It is not kept in the tool's `metadata`, which LangChain hands to every callback and tracer.
"""

from collections.abc import Callable
from typing import TypeVar

from langchain_core.tools import BaseTool

T = TypeVar("T")
_ATTRIBUTE = "thinkact_resources"


def works_on(*resources: object) -> Callable[[BaseTool], BaseTool]:
    """Declare resources of a tool that was made from a function. Put it above `@tool`."""

    def declare(made: BaseTool) -> BaseTool:
        # On the function, which every copy of the tool shares.
        setattr(_function_of(made), _ATTRIBUTE, (*_resources_of(made), *resources))
        return made

    return declare


def resource_of(tool: BaseTool | None, kind: type[T]) -> T | None:
    return next((found for found in _resources_of(tool) if isinstance(found, kind)), None)


def _function_of(tool: BaseTool | None) -> object:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None)


def _resources_of(tool: BaseTool | None) -> tuple[object, ...]:
    return getattr(_function_of(tool), _ATTRIBUTE, ())

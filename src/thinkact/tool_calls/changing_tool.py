"""A tool whose description is worked out anew as its data changes."""

from collections.abc import Callable
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool
from pydantic import Field

Described = tuple[str, dict[str, Any]]
"""A tool's description, and the details that `in_language` takes."""


class ChangingTool(StructuredTool):
    """A tool whose description follows its data. An agent refreshes it before each model call."""

    describe: Callable[[], Described] = Field(exclude=True, repr=False)
    last_description: str = Field(exclude=True, repr=False)

    @classmethod
    def of(cls, made: BaseTool, describe: Callable[[], Described]) -> "ChangingTool":
        # In a function, so that a deep copy of the tool shares the data and does not copy it.
        return cls(**dict(made), describe=lambda: describe(), last_description=made.description)

    def refresh(self) -> None:
        description, details = self.describe()
        self.metadata = {**(self.metadata or {}), **details}
        # A description that the user has put in its place stays.
        if self.description == self.last_description != description:
            self.description = self.last_description = description

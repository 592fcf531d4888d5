"""What has been done for the user's latest request."""

from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.messages.tool import ToolCall

from thinkact.protocols.step import NO_ROWS, Step

OUTLINE = "outline"
PLAN = "planned_tools"
"""Kept with a message: the job's steps in words, or the tools that are still to be called."""


@dataclass
class Work:
    step: Step
    earlier: list[BaseMessage]
    request: BaseMessage
    since: list[BaseMessage]
    held_back: list[str] = field(default_factory=list)
    """The tools whose calls the model has just written with too much doubt."""

    @classmethod
    def of(cls, step: Step) -> "Work":
        messages = step.messages
        at = max((n for n, m in enumerate(messages) if isinstance(m, HumanMessage)), default=0)
        return cls(step, messages[:at], messages[at], messages[at + 1 :])

    @property
    def steps(self) -> list[AIMessage]:
        return [each for each in self.since if isinstance(each, AIMessage) and each.tool_calls]

    @property
    def calls(self) -> list[ToolCall]:
        return [call for each in self.steps for call in each.tool_calls]

    @property
    def results(self) -> list[ToolMessage]:
        return [each for each in self.since if isinstance(each, ToolMessage)]

    @property
    def last_results(self) -> list[ToolMessage]:
        ids = [call["id"] for each in self.steps[-1:] for call in each.tool_calls]
        return [each for each in self.results if each.tool_call_id in ids]

    @property
    def found_nothing(self) -> bool:
        results = self.last_results
        return bool(results) and all(each.text.startswith(NO_ROWS) for each in results)

    def has_made(self, call: ToolCall) -> bool:
        return any((e["name"], e["args"]) == (call["name"], call["args"]) for e in self.calls)

    def only_reads(self, tool: str | None) -> bool:
        return self._declared(tool).get("effect") == "read"

    def writes(self, tool: str | None) -> bool:
        return self._declared(tool).get("effect") == "write"

    def is_query(self, tool: str | None) -> bool:
        return self.only_reads(tool) and self._declared(tool).get("language") == "sql"

    def _declared(self, tool: str | None) -> dict[str, Any]:
        found = next((t for t in self.step.tools if getattr(t, "name", "") == tool), None)
        return getattr(found, "metadata", None) or {}

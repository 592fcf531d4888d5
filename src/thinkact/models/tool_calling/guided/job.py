"""The user's latest request, and what has been done for it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.messages.tool import ToolCall

from thinkact.artifacts import Table
from thinkact.metadata import IS_FILE, IS_PLACEHOLDER, NOTE_BEFORE, full_text
from thinkact.models.tool_calling.guided.exchanges import Exchange, exchanges_in
from thinkact.models.tool_calling.replies import ModelInput
from thinkact.models.tool_calling.schemas import ToolSchema

_CHANGES_THE_WORLD = ("write", "idempotent")
_MAX_FAILURES = 3
_FILLED_IN = ("cc", "attachments")
"""The arguments of a mail that the program takes from the request."""


@dataclass
class Job:
    model_input: ModelInput
    earlier: list[BaseMessage]
    request: BaseMessage
    since: list[BaseMessage]

    @classmethod
    def of(cls, model_input: ModelInput) -> "Job":
        messages = model_input.messages
        at = max((n for n, m in enumerate(messages) if isinstance(m, HumanMessage)), default=0)
        return cls(model_input, messages[:at], messages[at], messages[at + 1 :])

    def with_request(self, text: str) -> "Job":
        return self._with(self.request, content=text)

    def with_rows(self, call_id: str, positions: list[int]) -> "Job":
        """With only these rows in that call's table."""
        for done in self.exchanges:
            if done.call["id"] == call_id and (table := done.table):
                kept = replace(table, rows=[table.rows[position] for position in positions])
                return self._with(done.result, artifact=kept.as_artifact())
        return self

    def _with(self, message: BaseMessage, **changes: Any) -> "Job":
        changed = message.model_copy(update=changes)
        messages = [changed if other is message else other for other in self.model_input.messages]
        return Job.of(replace(self.model_input, messages=messages))

    @cached_property
    def exchanges(self) -> list[Exchange]:
        return list(map(self._with_output_as_value, exchanges_in(self.since)))

    def _with_output_as_value(self, done: Exchange) -> Exchange:
        """A program that only computed is a read, whose value travels as a calculator's does."""
        result, name = done.result, done.call["name"]
        has_output = not (done.has_failed or IS_PLACEHOLDER.get(result))
        if not (self.is_program(name) and has_output) or self.is_change(done):
            return done
        note = NOTE_BEFORE.get(result) or ""
        table = Table(["result"], [[full_text(result).removeprefix(note)]])
        changes = {"content": result.text.removeprefix(note), "artifact": table.as_artifact()}
        return Exchange(done.call, result.model_copy(update=changes))

    @property
    def programs(self) -> list[Exchange]:
        return [done for done in self.exchanges if self.is_program(done.call["name"])]

    @property
    def reads(self) -> list[Exchange]:
        return [done for done in self.exchanges if not self.is_change(done)]

    @property
    def earlier_reads(self) -> list[Exchange]:
        return [done for done in exchanges_in(self.earlier) if not self.is_change(done)]

    @property
    def said_by_user(self) -> str:
        turns = (m for m in self.model_input.messages if isinstance(m, HumanMessage))
        return "\n".join(turn.text for turn in turns if not IS_FILE.get(turn))

    @property
    def last_reads(self) -> list[Exchange]:
        """Those of the latest message that has any."""
        reads = {done.call["id"]: done for done in self.reads}
        for message in reversed(self.since):
            calls = getattr(message, "tool_calls", ())
            if found := [reads[call["id"]] for call in calls if call["id"] in reads]:
                return found
        return []

    @property
    def has_failed_too_often(self) -> bool:
        return sum(done.has_failed for done in self.exchanges) >= _MAX_FAILURES

    @property
    def writes(self) -> list[Exchange]:
        """Without the `saves`."""
        return [done for done in self.changes if not self.saved_by(done.call["name"])]

    @property
    def saves(self) -> list[Exchange]:
        """The calls that saved a query's result as a file, or failed to."""
        return [done for done in self.changes if self.saved_by(done.call["name"])]

    @property
    def changes(self) -> list[Exchange]:
        return [done for done in self.exchanges if self.is_change(done)]

    def is_change(self, done: Exchange) -> bool:
        """Whether it is a write, or a program that wrote or that a person refused."""
        if not self.is_program(name := done.call["name"]):
            return self.is_write(name)
        return bool(self.writes_in_program(done)) or (done.has_failed and not done.is_error)

    def writes_in_program(self, done: Exchange) -> list[dict[str, Any]]:
        """Without those that failed, and so changed nothing."""
        name = done.call["name"]
        functions = self._declared(name).get("inner_tools", {}) if self.is_program(name) else {}
        return [
            call
            for call in done.inner_calls
            if functions.get(call["tool"], {}).get("effect") in _CHANGES_THE_WORLD
            and call["status"] not in ("error", "invalid")
        ]

    @cached_property
    def tools(self) -> list[ToolSchema]:
        """Those that the model is shown. The program itself calls the ones that save a result."""
        shown = [tool for tool in self.model_input.callable if not self.saved_by(tool.name)]
        return [_without_filled_in(tool) for tool in shown or self.model_input.callable]

    def saving_tool(self, content: str) -> ToolSchema | None:
        found = (tool for tool in self.model_input.callable if self.saved_by(tool.name) == content)
        return next(found, None) if self.query_tools else None

    def saved_by(self, tool: str) -> str | None:
        """For a tool that saves a query's result: table or chart."""
        return self._declared(tool).get("saves")

    def fills_in(self, argument: str) -> bool:
        """Whether a mail takes this argument, which the model is not shown."""
        return any(argument in _filled_in(tool) for tool in self.model_input.callable)

    @property
    def read_tools(self) -> list[ToolSchema]:
        """With those that declare no effect, which the model calls as it likes."""
        return [t for t in self.tools if not (self.is_write(t.name) or self.is_program(t.name))]

    @property
    def program_tools(self) -> list[ToolSchema]:
        return [tool for tool in self.tools if self.is_program(tool.name)]

    @property
    def write_tools(self) -> list[ToolSchema]:
        return [tool for tool in self.tools if self.is_write(tool.name)]

    @property
    def is_one_call_at_a_time(self) -> bool:
        """Among queries and writes, a second call would only guess at the first one's result."""
        return any(self.is_asked_apart(tool.name) for tool in self.model_input.callable)

    def is_asked_apart(self, tool: str) -> bool:
        """Whether the model first picks the tool, and is then asked for its arguments."""
        return self.is_write(tool) or self.is_query(tool) or self.is_program(tool)

    def earlier_try(self, call: ToolCall) -> Exchange | None:
        wanted = call["name"], call["args"]
        return next((d for d in self.exchanges if (d.call["name"], d.call["args"]) == wanted), None)

    def is_write(self, tool: str) -> bool:
        changes = self._declared(tool).get("effect") in _CHANGES_THE_WORLD
        return changes and not self.is_program(tool)

    def is_program(self, tool: str) -> bool:
        return self.language_of(tool) == "python"

    def is_query(self, tool: str) -> bool:
        return self.language_of(tool) == "sql" and not self.is_write(tool)

    def in_brief(self, tool: ToolSchema) -> ToolSchema:
        """With the shorter description that it may declare, which is enough to choose it by."""
        return replace(tool, description=self._declared(tool.name).get("brief", tool.description))

    @property
    def topics(self) -> list[str]:
        """The names of the data's tables and columns."""
        return [name for t in self.read_tools for name in self._declared(t.name).get("topics", ())]

    @property
    def quantities(self) -> list[str]:
        """The names of the data's columns that can be added up."""
        declared = (self._declared(tool.name) for tool in self.read_tools)
        return [name for details in declared for name in details.get("quantities", ())]

    @property
    def query_tools(self) -> list[ToolSchema]:
        return [tool for tool in self.model_input.callable if self.is_query(tool.name)]

    def language_of(self, tool: str) -> str | None:
        """For a tool whose argument is code: sql, arithmetic or python."""
        return self._declared(tool).get("language")

    def tool_named(self, name: str) -> Any:
        return next((t for t in self.model_input.tools if getattr(t, "name", "") == name), None)

    def _declared(self, name: str) -> dict[str, Any]:
        return getattr(self.tool_named(name), "metadata", None) or {}


def address_argument(tool: ToolSchema) -> str | None:
    for name, schema in tool.properties.items():
        if isinstance(schema, dict) and schema.get("format") == "email":
            return name
    return None


def _filled_in(tool: ToolSchema) -> set[str]:
    optional = tool.properties.keys() - tool.required
    return optional & {*_FILLED_IN} if address_argument(tool) else set()


def _without_filled_in(tool: ToolSchema) -> ToolSchema:
    if not (hidden := _filled_in(tool)):
        return tool
    properties = {name: field for name, field in tool.properties.items() if name not in hidden}
    return replace(tool, parameters={**tool.parameters, "properties": properties})

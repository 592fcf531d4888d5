"""The pattern `rewoo`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.messages.tool import tool_call
from langchain_core.tools import BaseTool

from thinkact.config import AgentConfig
from thinkact.flow import Flow
from thinkact.metadata import note_heading, pattern_data
from thinkact.models.tool_calling.grammar import exact_object
from thinkact.models.tool_calling.identifiers import new_call_id
from thinkact.models.tool_calling.schemas import ToolSchema, schema_of
from thinkact.patterns.base import PROMPTS, Pattern
from thinkact.patterns.planning import PLAN, REFUSED, BadPlan, make_plan
from thinkact.patterns.references import NotAValue, Value, references_in, substituted, value_of
from thinkact.patterns.roles import Progress, Role, Turn, with_data
from thinkact.patterns.workflow import TOOLS, with_roles
from thinkact.text import suggest
from thinkact.tool_calls.declaration import language_of

_GATHERED = "Evidence"
_A_REFERENCE = {"type": "string", "pattern": "^#E[0-9]+$"}


@dataclass(frozen=True)
class ReWOO(Pattern):
    """Plans every call, runs in parallel those that can, and then solves (Xu et al. 2023)."""

    name = "rewoo"

    def configure(self, config: AgentConfig) -> AgentConfig:
        tools = _Tools({tool.name: tool for tool in config.tools if isinstance(tool, BaseTool)})
        roles: dict[str, Role] = {"plan": tools.plan, "work": tools.work, "solve": _solve}
        edges = {"plan": ["plan", "work", "solve"], "work": [TOOLS, "solve"], TOOLS: ["work"]}
        return with_roles(self, config, roles, edges, _next)


def _next(progress: Progress) -> str:
    return {REFUSED: "plan", PLAN: "work"}.get(note_heading(progress.latest_note) or "", "solve")


@dataclass
class _Tools:
    by_name: Mapping[str, BaseTool]

    @property
    def schemas(self) -> dict[str, ToolSchema]:
        return {schema.name: schema for schema in map(schema_of, self.by_name.values()) if schema}

    def plan(self, turn: Turn) -> Flow[AIMessage] | AIMessage:
        if not self.by_name:
            return turn.note(_GATHERED, "There are no tools.")
        item_schema = {"anyOf": list(map(_item_schema, self.schemas.values()))}
        return make_plan(
            turn,
            PROMPTS["plan_calls"],
            item_schema,
            partial(_write_out, self.schemas, self.by_name),
        )

    def work(self, turn: Turn) -> Flow[AIMessage] | AIMessage:
        """Make the calls whose references are all known. When none is left, note the evidence."""
        if not turn.notes(PLAN):  # A call of an earlier run was made again first.
            return self.plan(turn)
        items = dict(enumerate(pattern_data(turn.notes(PLAN)[-1])["steps"], 1))
        numbers = {
            key: n for m in turn.work for key, n in pattern_data(m).get("numbers", {}).items()
        }
        results = {
            numbers[message.tool_call_id]: message
            for message in turn.work
            if isinstance(message, ToolMessage) and message.tool_call_id in numbers
        }
        values = {number: value_of(result) for number, result in results.items()}
        calls, evidence = {}, []
        for number, item in items.items():
            try:
                if number not in results:
                    calls[number] = self._call(item, values)
                else:
                    evidence.append(f"{_written(number, item)} gave:\n{results[number].text}")
            except NotAValue as why:
                evidence.append(f"{_written(number, item)} was not run: {why}.")
        if not calls:
            return turn.note(_GATHERED, "\n".join(evidence))
        ready = AIMessage("", tool_calls=list(calls.values()))
        return with_data(ready, numbers={call["id"]: number for number, call in calls.items()})

    def _call(self, item: dict[str, Any], values: Mapping[int, Value | None]) -> Any:
        name, planned = item["tool"], item["arguments"]
        known = {number: value for number, value in values.items() if value is not None}
        if missing := [number for number in references_in(planned) if number not in known]:
            raise NotAValue(f"#E{missing[0]} gave no result")
        tool = self.by_name.get(name)
        arguments = {k: substituted(v, known, language_of(tool, k)) for k, v in planned.items()}
        if schema := self.schemas.get(name):
            # One by one, so that a result can never pose as the arguments themselves.
            arguments = {k: schema.mend_argument(k, value) for k, value in arguments.items()}
        return tool_call(name=name, args=arguments, id=new_call_id())


def _solve(turn: Turn) -> Flow[AIMessage]:
    return turn.ask(turn.prompt(turn.notes(_GATHERED)[-1].text, PROMPTS["solve"]), is_for_user=True)


def _item_schema(tool: ToolSchema) -> dict[str, Any]:
    fields = {
        name: field if _is_free_text(field) else {"anyOf": [field, _A_REFERENCE]}
        for name, field in tool.properties.items()
    }
    arguments = {"additionalProperties": False, **tool.parameters, "properties": fields}
    item = exact_object(id=_A_REFERENCE, tool={"enum": [tool.name]}, arguments=arguments)
    return {"description": tool.description, **item}


def _is_free_text(schema: Any) -> bool:
    is_text = isinstance(schema, dict) and schema.get("type") == "string"
    return is_text and not {"enum", "format", "pattern"} & schema.keys()


def _write_out(
    schemas: Mapping[str, ToolSchema], tools: Mapping[str, BaseTool], items: list[Any]
) -> str:
    needs = {}
    for number, item in enumerate(items, 1):
        if not (isinstance(item, dict) and isinstance(item.get("arguments"), dict)):
            raise BadPlan(f'Step {number} must be {{"tool": ..., "arguments": {{...}}}}.')
        if (name := str(item.get("tool"))) not in schemas:
            known = f"{suggest(name, list(schemas))}. The tools are: {', '.join(schemas)}"
            raise BadPlan(f"Step {number} names {name!r}, which is not a tool{known}.")
        if str(item.get("id", number)).lstrip("#E") != str(number):
            raise BadPlan(f"Step {number} must have the id #E{number}.")
        schema, given = schemas[name], item["arguments"].keys()
        is_open = schema.parameters.get("additionalProperties") or not schema.properties
        if set(schema.required) - given or (given - schema.properties.keys() and not is_open):
            raise BadPlan(f"Step {number} has the wrong arguments for {schema.signature()}.")
        needs[number] = set(references_in(item["arguments"]))
        # Put into the code, a result would be run as part of it.
        if needs[number] and language_of(tools.get(name)) == "python":
            raise BadPlan(
                f"Step {number} is a program, which cannot take #E{min(needs[number])}. "
                "Have the program call that tool itself."
            )
        for missing in sorted(needs[number] - set(range(1, len(items) + 1))):
            raise BadPlan(f"Step {number} refers to #E{missing}, and there is no such step.")
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        circle = " and ".join(f"#E{number}" for number in sorted(set(error.args[1])))
        why = "A call cannot use its own result, nor one that needs it"
        raise BadPlan(f"There is a cycle: {circle} would wait for ever. {why}.") from None
    return "\n".join(_written(number, item) for number, item in enumerate(items, 1))


def _written(number: int, item: dict[str, Any]) -> str:
    return f"#E{number} = {item['tool']}({json.dumps(item['arguments'], ensure_ascii=False)})"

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

from thinkact.effects.declare import language_of
from thinkact.effects.graph import Graph
from thinkact.effects.marks import mark_of, note_of
from thinkact.flow import Flow
from thinkact.patterns.parts import Parts, Pattern
from thinkact.patterns.planning import PLAN, REFUSED, BadPlan, make_plan
from thinkact.patterns.references import NotAValue, Value, references_in, substituted, value_of
from thinkact.patterns.turn import Progress, Role, Turn, marked
from thinkact.patterns.wiring import TOOLS, wired
from thinkact.protocols.grammar import exact_object
from thinkact.protocols.model import new_call_id
from thinkact.protocols.schemas import ToolSchema, schema_of
from thinkact.text import suggest

_GATHERED = "Evidence"
_PLAN = (
    "Plan the fewest tool calls that do this task; one is often enough. They are named #E1, "
    "#E2 and so on. Where a later call needs an earlier one's result, write that name in its place."
)
_SOLVE = "From this evidence, answer me briefly."
_A_REFERENCE = {"type": "string", "pattern": "^#E[0-9]+$"}


@dataclass(frozen=True)
class ReWOO(Pattern):
    """Plans every call, runs in parallel those that can, and then solves (Xu et al. 2023)."""

    name = "rewoo"

    def build(self, parts: Parts) -> Graph:
        tools = _Tools({each.name: each for each in parts.tools if isinstance(each, BaseTool)})
        roles: dict[str, Role] = {"plan": tools.plan, "work": tools.work, "solve": _solve}
        edges = {"plan": ["plan", "work", "solve"], "work": [TOOLS, "solve"], TOOLS: ["work"]}
        return wired(self, parts, roles, edges, _next)


def _next(progress: Progress) -> str:
    return {REFUSED: "plan", PLAN: "work"}.get(note_of(progress.latest_note) or "", "solve")


@dataclass
class _Tools:
    by_name: Mapping[str, BaseTool]

    @property
    def schemas(self) -> dict[str, ToolSchema]:
        return {each.name: each for each in map(schema_of, self.by_name.values()) if each}

    def plan(self, turn: Turn) -> Flow[AIMessage] | AIMessage:
        if not self.by_name:
            return turn.note(_GATHERED, "There are no tools.")
        step_schema = {"anyOf": list(map(_step_schema, self.schemas.values()))}
        return make_plan(turn, _PLAN, step_schema, partial(_checked, self.schemas))

    def work(self, turn: Turn) -> Flow[AIMessage] | AIMessage:
        """The calls whose references are all known, or else the evidence."""
        if not turn.notes(PLAN):  # A call of an earlier run was made again first.
            return self.plan(turn)
        steps = dict(enumerate(mark_of(turn.notes(PLAN)[-1])["steps"], 1))
        numbers = {key: n for m in turn.work for key, n in mark_of(m).get("numbers", {}).items()}
        results = {
            numbers[each.tool_call_id]: each
            for each in turn.work
            if isinstance(each, ToolMessage) and each.tool_call_id in numbers
        }
        values = {
            number: value_of(each, language_of(self.by_name.get(each.name or "")))
            for number, each in results.items()
        }
        calls, evidence = {}, []
        for number, step in steps.items():
            try:
                if number not in results:
                    calls[number] = self._call(step, values)
                else:
                    evidence.append(f"{_written(number, step)} gave:\n{results[number].text}")
            except NotAValue as why:
                evidence.append(f"{_written(number, step)} was not run: {why}.")
        if not calls:
            return turn.note(_GATHERED, "\n".join(evidence))
        ready = AIMessage("", tool_calls=list(calls.values()))
        return marked(ready, numbers={call["id"]: number for number, call in calls.items()})

    def _call(self, step: dict[str, Any], values: Mapping[int, Value | None]) -> Any:
        name, planned = step["tool"], step["arguments"]
        known = {number: each for number, each in values.items() if each is not None}
        if missing := [each for each in references_in(planned) if each not in known]:
            raise NotAValue(f"#E{missing[0]} gave no result")
        arguments = substituted(planned, known, language_of(self.by_name.get(name)))
        if schema := self.schemas.get(name):
            # One by one, so that a result can never pose as the arguments themselves.
            arguments = {k: schema.mend_argument(k, value) for k, value in arguments.items()}
        return tool_call(name=name, args=arguments, id=new_call_id())


def _solve(turn: Turn) -> Flow[AIMessage]:
    return turn.ask(turn.prompt(turn.notes(_GATHERED)[-1].text, _SOLVE), is_aside=False)


def _step_schema(tool: ToolSchema) -> dict[str, Any]:
    fields = {
        name: each if _is_free_text(each) else {"anyOf": [each, _A_REFERENCE]}
        for name, each in tool.properties.items()
    }
    arguments = {"additionalProperties": False, **tool.parameters, "properties": fields}
    step = exact_object(id=_A_REFERENCE, tool={"enum": [tool.name]}, arguments=arguments)
    return {"description": tool.description, **step}


def _is_free_text(schema: Any) -> bool:
    is_text = isinstance(schema, dict) and schema.get("type") == "string"
    return is_text and not {"enum", "format", "pattern"} & schema.keys()


def _checked(schemas: Mapping[str, ToolSchema], steps: list[Any]) -> str:
    needs = {}
    for number, step in enumerate(steps, 1):
        if not (isinstance(step, dict) and isinstance(step.get("arguments"), dict)):
            raise BadPlan(f'Step {number} must be {{"tool": ..., "arguments": {{...}}}}.')
        if (name := str(step.get("tool"))) not in schemas:
            known = f"{suggest(name, list(schemas))}. The tools are: {', '.join(schemas)}"
            raise BadPlan(f"Step {number} names {name!r}, which is not a tool{known}.")
        if str(step.get("id", number)).lstrip("#E") != str(number):
            raise BadPlan(f"Step {number} must have the id #E{number}.")
        schema, given = schemas[name], step["arguments"].keys()
        is_open = schema.parameters.get("additionalProperties") or not schema.properties
        if set(schema.required) - given or (given - schema.properties.keys() and not is_open):
            raise BadPlan(f"Step {number} has the wrong arguments for {schema.signature()}.")
        needs[number] = set(references_in(step["arguments"]))
        for missing in sorted(needs[number] - set(range(1, len(steps) + 1))):
            raise BadPlan(f"Step {number} refers to #E{missing}, and there is no such step.")
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        circle = " and ".join(f"#E{each}" for each in sorted(set(error.args[1])))
        why = "A call cannot use its own result, nor one that needs it"
        raise BadPlan(f"There is a cycle: {circle} would wait for ever. {why}.") from None
    return "\n".join(_written(number, step) for number, step in enumerate(steps, 1))


def _written(number: int, step: dict[str, Any]) -> str:
    return f"#E{number} = {step['tool']}({json.dumps(step['arguments'], ensure_ascii=False)})"

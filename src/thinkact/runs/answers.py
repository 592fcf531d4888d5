"""Checking a request's decisions against the questions that wait."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import UnknownType, best_match
from langchain_core.tools import BaseTool
from langgraph.types import Interrupt
from referencing import Registry
from referencing.exceptions import Unresolvable

from thinkact.errors import DecisionError
from thinkact.graph import Graph
from thinkact.models.tool_calling.schemas import check_storable
from thinkact.runs.agent_tools import tools_by_name
from thinkact.runs.errors import Conflict, RefusedDecision
from thinkact.runs.interrupts import is_graphs_own
from thinkact.runs.result import Result
from thinkact.text import one_line
from thinkact.tool_calls.decisions import read_decision


def answers_to(
    result: Result, decisions: Mapping[str, dict[str, Any]], agent: Graph
) -> dict[str, Any]:
    """By question id. A key of `decisions` is the id of a call or of its question."""
    waiting = {question.value["call_id"]: question for question in result.questions}
    waiting |= {question.id: question for question in result.questions}
    tools, answers = tools_by_name(agent), {}
    for key, decision in decisions.items():
        question = waiting.get(key)
        if question is None or decision.get("question") not in (None, question.id):
            raise Conflict(f"The call {key} is not waiting for this decision.")
        call_id = question.value["call_id"]
        if question.id in answers:
            raise RefusedDecision(f"There are two decisions on the call {call_id}.", call_id)
        decision = {name: value for name, value in decision.items() if name != "question"}
        try:
            decision = checked_decision(decision, question, tools.get(question.value["tool"]))
        except DecisionError as error:
            raise RefusedDecision(str(error), call_id) from None
        answers[question.id] = decision
    return answers


def checked_decision(
    decision: dict[str, Any], question: Interrupt, tool: BaseTool | None
) -> dict[str, Any]:
    """The decision as it is passed on. Raises DecisionError if it does not fit the question."""
    asked = question.value
    if not is_graphs_own(question):
        read_decision(decision, question, tool)
        return decision
    is_plain = asked["reason"] == "interrupt"
    waits = f"The {'interrupt' if is_plain else 'call'} {asked['call_id']} still waits"
    if decision.get("type") not in asked["choices"]:
        raise DecisionError(f"{waits}. It takes only the type {' or '.join(asked['choices'])}.")
    if decision["type"] != "respond":
        arguments = read_decision(decision, question, tool).arguments
        return decision | ({"arguments": arguments} if decision["type"] == "edit" else {})
    if decision.keys() != {"type", "value"}:
        raise DecisionError(f'{waits}. Answer it with {{"type": "respond", "value": ...}} alone.')
    try:
        check_storable(decision["value"])
    except ValueError as error:
        raise DecisionError(f"{waits}, as {error}.") from None
    schema = asked.get("response_schema", {}) if is_plain else {"type": "string"}
    # With an empty registry, no `$ref` is fetched. A schema that cannot be checked, such as one
    # with a pattern in Pydantic's dialect, must not refuse every answer.
    faults = Draft202012Validator(schema, registry=Registry()).iter_errors(decision["value"])
    with suppress(UnknownType, Unresolvable, re.error):
        if fault := best_match(faults):
            where = fault.json_path.replace("$", "value", 1)
            raise DecisionError(f"{waits}, as {where} is not valid: {one_line(fault.message)}.")
    return decision

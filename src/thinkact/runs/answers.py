"""Checking a request's decisions, and turning them into the values that resume the graph."""

from collections.abc import Mapping
from typing import Any

from thinkact.errors import DecisionError
from thinkact.graph import Graph
from thinkact.runs.agent_tools import tools_by_name
from thinkact.runs.errors import Conflict, RefusedDecision
from thinkact.runs.result import Result
from thinkact.tool_calls.decisions import read_decision


def answers_to(
    result: Result, decisions: Mapping[str, dict[str, Any]], agent: Graph
) -> dict[str, Any]:
    """By interrupt id. A key of `decisions` is the id of a call or of its question."""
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
            read_decision(decision, question, tools.get(question.value["tool"]))
        except DecisionError as error:
            raise RefusedDecision(str(error), call_id) from None
        answers[question.id] = decision
    return answers

"""Two threads side by side: what they share, and what each has used."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from thinkact.incremental import shared_start
from thinkact.limits import Usage
from thinkact.runs.history import message_json
from thinkact.runs.result import Result


@dataclass
class Side:
    result: Result
    usage: Usage
    """Of all its runs."""
    usage_since_parting: Usage


def compare(left: Result, right: Result) -> tuple[int, list[Side]]:
    """How many messages both begin with, and each one's totals."""
    shared = shared_start(
        left.messages, right.messages, lambda one, two: _without_ids(one) == _without_ids(two)
    )
    sides = []
    for result in (left, right):
        whole, before = total_usage(result.messages), total_usage(result.messages[:shared])
        since = {name: value - before.amounts()[name] for name, value in whole.amounts().items()}
        sides.append(Side(result, whole, Usage(**since)))
    return shared, sides


def total_usage(messages: list[BaseMessage]) -> Usage:
    """Add up the runs of a thread."""
    starts = [at for at, message in enumerate(messages) if isinstance(message, HumanMessage)]
    turns = (Usage.in_run(messages[start:end]) for start, end in pairwise([0, *starts, None]))
    total = Usage()
    # A middleware can add a user's message within a run, whose count then goes on after it.
    for usage in {turn.run: turn for turn in turns if turn.model_calls}.values():
        total.add(usage.amounts())
    return total


def _without_ids(message: BaseMessage) -> Any:
    """Leave out the ids, so that two separate runs are alike for as long as they do the same."""
    data = message_json(message)
    calls = [(call["tool"], call["arguments"]) for call in data.get("calls", ())]
    return (
        data["role"],
        data["text"],
        calls,
        data.get("attachments"),
        data.get("note") and data["thought"],
    )

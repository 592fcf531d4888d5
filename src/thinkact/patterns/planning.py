"""What the two patterns that plan have in common."""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage

from thinkact.effects.marks import note_of
from thinkact.flow import Flow
from thinkact.patterns.turn import Turn

PLAN = "Plan"
REFUSED = "Plan refused"
MOST_STEPS = 12
_TRIES = 3


class BadPlan(Exception):
    """The message tells the model what to mend."""


def make_plan(
    turn: Turn, request: str, step_schema: dict[str, Any], checked: Callable[[list[Any]], str]
) -> Flow[AIMessage]:
    """`checked` writes the steps out, or raises BadPlan. The planner is then asked again."""
    refusals: list[str] = []
    for message in filter(note_of, turn.work):
        refusals = [*refusals, message.text] if note_of(message) == REFUSED else []
    mend = f"Your last plan was refused. {refusals[-1]}" if refusals else ""
    listed = {"type": "array", "items": step_schema, "minItems": 1, "maxItems": MOST_STEPS}
    forms = yield from turn.fill_in(
        turn.prompt(request, mend), "submit_plan", "Hand in the whole plan.", steps=listed
    )
    given = [each.get("steps") for each in forms]
    steps = [step for each in given if isinstance(each, list) for step in each]
    try:
        if not 1 <= len(steps) <= MOST_STEPS:
            raise BadPlan(f"Call submit_plan with a list of 1 to {MOST_STEPS} steps.")
        return turn.note(PLAN, checked(steps), steps=steps)
    except BadPlan as fault:
        if len(refusals) + 1 < _TRIES:
            return turn.note(REFUSED, str(fault))
        return turn.stop("invalid_reply", f"No plan could be used. {fault}")

"""The page's words for why a run stopped, and for errors that were worded for a terminal."""

import re

from thinkact.runs.settings import Settings

STOP_REASONS = {
    "model_calls": "The run stopped at its limit of steps, so the task may be unfinished.",
    "tokens": "The run stopped at its limit of tokens, so the task may be unfinished.",
    "cost": "The run stopped at its limit of cost, so the task may be unfinished.",
    "seconds": "The run stopped at its time limit, so the task may be unfinished.",
    "no_progress": "The run stopped because the model kept repeating the same calls.",
    "invalid_reply": "The run stopped because the model's replies could not be used.",
    "empty_reply": "The run stopped because the model's replies were empty.",
    "length": "The run stopped because the model's reply was cut off for its length.",
    "refusal": "The run stopped because the model's provider refused or filtered the reply.",
    "not_accepted": "The run stopped because none of its tries passed the check.",
    "cancelled": "You stopped this run.",
}
_BROKEN_OFF = "This run was broken off."
_NOTHING_LEFT = "That cannot be done here."

_SETTING_FLAGS = "|".join(name.replace("_", "-") for name in Settings.model_fields)
_OUR_SETTING = rf"(?<![\w-])--(?:{_SETTING_FLAGS})\b|\bTHINKACT_[A-Z]"
_ANY_ADVICE = (
    r"(?<![\w-])--[a-z]|\bTHINKACT_[A-Z]|_API_KEY\b|\bIdempotency-Key\b|\bAuthorization:"
    r"|\bpip install\b|: thinkact [a-z]|`thinkact [a-z]"
)
_ASIDE = re.compile(r" \([^()]*\)")
_CLAUSE_END = re.compile(r"(?<=[.;])(?= )")


def stop_reason_text(reason: str | None) -> str:
    return STOP_REASONS.get(reason or "", _BROKEN_OFF)


def for_page(error: str, is_from_tool: bool = False) -> str:
    """Drop an error's advice on flags, variables, headers and commands, which a reader cannot use.

    A tool may speak of another program's flags, so there only thinkact's own settings count.
    """
    advice = re.compile(_OUR_SETTING if is_from_tool else _ANY_ADVICE)
    if not advice.search(error):
        return error
    error = _ASIDE.sub(lambda aside: "" if advice.search(aside[0]) else aside[0], error)
    kept = "".join(clause for clause in _CLAUSE_END.split(error) if not advice.search(clause))
    return re.sub(";$", ".", kept.strip()) or (error if is_from_tool else _NOTHING_LEFT)

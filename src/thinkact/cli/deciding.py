"""A person's decisions: from flags, or asked for at the terminal."""

import json
import sys
from typing import Any

from thinkact.cli.display import Display, question_text
from thinkact.errors import SetupError
from thinkact.text import printable_json

_KEYS = {
    "approval": (
        "Run it? [y]es, [n]o, [e]dit, [l]ater: ",
        {"y": "approve", "n": "reject", "e": "edit"},
    ),
    "unknown_outcome": (
        "Check, then say: it is [d]one, [r]etry it, [s]kip it, [l]ater: ",
        {"d": "done", "r": "retry", "s": "reject"},
    ),
    "repeat": ("Run it again? [y]es, [n]o, [l]ater: ", {"y": "approve", "n": "reject"}),
}
_WORDS = ("yes", "no", "edit", "done", "retry", "skip", "later")


def from_flags(
    calls: dict[str, list[str] | None], arguments: list[str], reason: str | None
) -> dict[str, dict[str, Any]]:
    edits = calls["edit"] or []
    if len(edits) != len(arguments):
        raise SetupError("Give one thread, and after each --edit a call's id and its JSON, quoted.")
    decisions: dict[str, dict[str, Any]] = {}
    for kind, call_ids in calls.items():
        for call_id in call_ids or ():
            is_edited_twice = kind == "edit" and call_id in decisions
            if decisions.setdefault(call_id, {"type": kind})["type"] != kind or is_edited_twice:
                raise SetupError(f"There are two decisions on the call {call_id}. Give one.")
            if kind in ("reject", "done") and reason:
                decisions[call_id]["reason"] = reason
    if reason and not any("reason" in each for each in decisions.values()):
        raise SetupError("--reason goes with --reject or --done.")
    for call_id, text in zip(edits, arguments, strict=True):
        decisions[call_id]["arguments"] = read_arguments(text)
    return decisions


def read_arguments(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise SetupError(f"The edited arguments are not valid JSON: {error}.") from None


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def prompter() -> Any:
    """Line editing with a history of its own, on stderr."""
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output

    return PromptSession(output=create_output(sys.stderr))


def read_line(prompt: str, default: str = "") -> str:
    return str(prompter().prompt(prompt, default=default))


def confirms(question: str) -> bool:
    try:
        return read_line(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def ask(display: Display, pending: dict[str, Any]) -> dict[str, Any] | None:
    """None to leave the call waiting."""
    from prompt_toolkit.input import create_input
    from prompt_toolkit.input.typeahead import clear_typeahead

    # Keys that were pressed before the call was shown are no answer to it.
    keyboard = create_input()
    with keyboard.raw_mode():
        while keyboard.read_keys():
            pass
    clear_typeahead(keyboard)
    display.say(question_text(pending), "yellow")
    prompt, keys = _KEYS[pending["reason"]]
    while True:
        try:
            word = read_line(prompt).strip().lower()
            key = word[0] if word in _WORDS else word
            if key == "l":
                return None
            if keys.get(key) == "edit":
                text = read_line("Arguments: ", printable_json(pending["arguments"]))
                return {"type": "edit", "arguments": read_arguments(text)}
            if key == "n" and key in keys:
                return {"type": "reject", "reason": read_line("Why (optional): ")}
            if key in keys:
                return {"type": keys[key]}
        except SetupError as error:
            display.say(str(error), "red")
        except EOFError:
            return None

"""Reading a person's input, above all the decisions on waiting calls: from flags or keys."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from thinkact.errors import SetupError
from thinkact.text import printable_json
from thinkact.views.call_text import question_text

# By the reason for which a call waits: the prompt, and the words it takes.
_QUESTIONS = {
    "approval": ("Run it? [y]es, [n]o, [e]dit, [l]ater: ", ("yes", "no", "edit")),
    "unknown_outcome": (
        "Check, then say: it is [d]one, [r]etry it, [s]kip it, [l]ater: ",
        ("done", "retry", "skip"),
    ),
    "repeat": ("Run it again? [y]es, [n]o, [l]ater: ", ("yes", "no")),
    "interrupt": ("Answer with [t]ext or [j]son, or [l]ater: ", ("text", "json")),
}
_WORDS = {"approve": "yes", "edit": "edit", "reject": "no", "respond": "answer"}
"""By the choices that `HumanInTheLoopMiddleware` can offer."""
_RESPOND_TAKES = """--respond takes ID=JSON, such as ID=3 or ID='"a text"'. This is not JSON"""


def decisions_from_flags(
    given: dict[str, list[str] | None],
    edits: list[str],
    reason: str | None,
    short_ids: Mapping[str, str],
) -> dict[str, dict[str, Any]]:
    """Make a decision for each call. `given` has the ids by flag; `edits` each --edit's JSON.

    A value of --respond is an id, "=" and JSON.
    """
    responses = [text.partition("=") for text in given.get("respond") or ()]
    given = given | {"respond": [call_id for call_id, _, _ in responses]}
    whole = {short: call_id for call_id, short in short_ids.items()}
    call_ids = {kind: [whole.get(name, name) for name in ids or ()] for kind, ids in given.items()}
    edited_ids = call_ids["edit"]
    if len(edited_ids) != len(edits):
        raise SetupError("Give one thread, and after each --edit a call's id and its JSON, quoted.")
    if reason and not (call_ids["reject"] or call_ids["done"]):
        raise SetupError("--reason goes with --reject or --done.")
    decisions: dict[str, dict[str, Any]] = {}
    for kind, ids in call_ids.items():
        for call_id in ids:
            if call_id in decisions and (
                decisions[call_id]["type"] != kind or kind in ("edit", "respond")
            ):
                raise SetupError(f"There are two decisions on the call {call_id}. Give one.")
            decisions[call_id] = {"type": kind}
            if reason and kind in ("reject", "done"):
                decisions[call_id]["reason"] = reason
    for call_id, text in zip(edited_ids, edits, strict=True):
        decisions[call_id]["arguments"] = parse_arguments(text)
    for call_id, (_, _, text) in zip(call_ids["respond"], responses, strict=True):
        decisions[call_id]["value"] = _parse_json(text, _RESPOND_TAKES)
    return decisions


def parse_arguments(text: str) -> Any:
    return _parse_json(text, "The edited arguments are not valid JSON")


def _parse_json(text: str, complaint: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise SetupError(f"{complaint}: {error}.") from None
    except RecursionError:
        raise SetupError(f"{complaint}: the value is nested too deeply.") from None


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def line_editor() -> Callable[..., str]:
    """Return a function that prompts on stderr, with line editing and a history of its own."""
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output

    return PromptSession[str](output=create_output(sys.stderr)).prompt


def read_message(read: Callable[[int], str]) -> str:
    """Read no more than it takes to refuse too long a message, since the input could be endless."""
    from thinkact.limits import Limits  # Slow to import.
    from thinkact.message_size import check_messages

    limits = Limits()
    text = read((limits.message_chars or 0) + 2)
    check_messages(text.removesuffix("\n"), limits)
    return text


def _read_line(_prompt: str) -> str:
    return read_message(sys.stdin.readline)


def typed_lines() -> Iterator[str]:
    """Yield lines of input, up to an empty one. At a terminal, Ctrl-C only clears the line."""
    prompt = line_editor() if can_ask() else _read_line
    while True:
        try:
            if not (line := prompt("> ").strip()):
                return
            yield line
        except EOFError:
            return
        except KeyboardInterrupt:
            if not can_ask():
                raise


def confirm(question: str) -> bool:
    try:
        return line_editor()(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def discard_typed_keys() -> None:
    """Keys that were pressed before a call was shown are no answer to it."""
    from prompt_toolkit.input import create_input
    from prompt_toolkit.input.typeahead import clear_typeahead

    keyboard = create_input()
    with keyboard.raw_mode():
        while keyboard.read_keys():
            pass
    clear_typeahead(keyboard)


def ask_arguments(question: dict[str, Any]) -> Any:
    arguments = printable_json(question["arguments"])
    return parse_arguments(line_editor()("Arguments: ", default=arguments))


def ask_rejection() -> dict[str, Any]:
    return {"type": "reject", "reason": line_editor()("Why (optional): ")}


def ask_response(*, is_json: bool) -> dict[str, Any]:
    text = line_editor()("Answer: ")
    value = _parse_json(text, "The answer is not valid JSON") if is_json else text
    return {"type": "respond", "value": value}


def _prompt_and_words(question: dict[str, Any]) -> tuple[str, Sequence[str]]:
    if question["reason"] == "interrupt" or "choices" not in question:
        return _QUESTIONS[question["reason"]]
    words = [_WORDS[choice] for choice in question["choices"]]
    return f"Run it? {', '.join(f'[{w[0]}]{w[1:]}' for w in (*words, 'later'))}: ", words


def ask_decision(
    question: dict[str, Any], write: Callable[[str, str], None]
) -> dict[str, Any] | None:
    """Show a waiting call, and ask until there is a valid answer. None leaves the call waiting."""
    discard_typed_keys()
    write(question_text(question), "yellow")
    prompt, words = _prompt_and_words(question)
    while True:
        try:
            typed = line_editor()(prompt).strip().lower()
            match next((word for word in (*words, "later") if typed in (word, word[0])), None):
                case "later":
                    return None
                case "edit":
                    return {"type": "edit", "arguments": ask_arguments(question)}
                case "no":
                    return ask_rejection()
                case "text" | "json" | "answer" as form:
                    return ask_response(is_json=form == "json")
                case str(word):
                    return {"type": {"yes": "approve", "skip": "reject"}.get(word, word)}
        except SetupError as error:
            write(str(error), "red")
        except EOFError:
            return None

"""Answering Open WebUI's background requests, such as for a chat's title, without the agent.

Their prompts quote the chat, so a run could do again what the user asked for there. The answers
need no model, and so are the same on a server that has none.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from thinkact.errors import SetupError
from thinkact.runs.message_text import text_in
from thinkact.text import one_line

TASK_HEADER = "X-OpenWebUI-Task"
"""Open WebUI sends it if its connection has this header with the value {{TASK}}."""
_NOTE = "Taken for a background request of Open WebUI, so the agent did not run."
_TITLE_CHARS, _QUERY_CHARS = 50, 400

# Its templates change between versions and can be edited, but most name their answer's key.
_TASKS_BY_KEY = {
    "title": "title_generation",
    "tags": "tags_generation",
    "follow_ups": "follow_up_generation",
    "queries": "query_generation",
    "prompt": "image_prompt_generation",
    "text": "autocomplete_generation",
}
_ANSWER_KEY = re.compile(rf'\{{\s*"({"|".join(_TASKS_BY_KEY)})"\s*:')
_TITLE_OR_TAGS = re.compile(r"\b(title|tags)\b")
_TASKS_BY_OPENING = {
    "Your task is to reflect the speaker's likely facial expression": "emoji_generation",
    "You have been provided with a set of responses from various models": "moa_response_generation",
}


def background_task(messages: Sequence[dict[str, Any]], headers: Mapping[str, str]) -> str | None:
    """Open WebUI's name for the task, or None if a user wrote the message."""
    if TASK_HEADER in headers:
        return one_line(headers[TASK_HEADER], 60) or None
    *earlier, prompt = (text_in(message).strip() for message in messages)
    if any(message["role"] != "system" for message in messages[:-1]):
        return None
    if any("Available Tools:" in text and '"tool_calls"' in text for text in earlier):
        return "function_calling" if prompt.startswith(("Query:", "History:")) else None
    instructions, has_history, rest = prompt.partition("<chat_history>")
    is_whole = has_history and rest.endswith(("</chat_history>", "#### Output:"))
    # A user's question with its retrieved sources opens in the same way.
    if is_whole and instructions.startswith("### Task:") and "<context>" not in instructions:
        key = _ANSWER_KEY.search(instructions) or _TITLE_OR_TAGS.search(instructions)
        return _TASKS_BY_KEY[key[1]] if key else None
    return next(
        (task for start, task in _TASKS_BY_OPENING.items() if prompt.startswith(start)), None
    )


def answer_task(task: str, prompt: str) -> str:
    history = prompt.partition("<chat_history>")[2].rpartition("</chat_history>")[0]
    turns = re.split(r"(?m)^(USER|ASSISTANT|SYSTEM): ", history)[1:]
    asked = [text for role, text in zip(turns[::2], turns[1::2], strict=True) if role == "USER"]
    latest = one_line(asked[-1], _QUERY_CHARS) if asked else ""
    answers: dict[str, dict[str, Any]] = {
        "title_generation": {"title": one_line(asked[0], _TITLE_CHARS) if asked else "New chat"},
        "tags_generation": {"tags": []},
        "follow_up_generation": {"follow_ups": []},
        "query_generation": {"queries": [latest] if latest else []},
        "image_prompt_generation": {"prompt": latest},
        "autocomplete_generation": {"text": ""},
        "function_calling": {"tool_calls": []},
    }
    if task == "emoji_generation":
        return "\N{SLIGHTLY SMILING FACE}"
    if task not in answers:
        raise SetupError(f"{_NOTE} Choose a plain model for {task} in its settings.")
    return json.dumps(answers[task] | {"note": _NOTE}, ensure_ascii=False)

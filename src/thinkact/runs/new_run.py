"""Checking what a new run begins with, and putting it in the form that a worker reads."""

import uuid
from typing import Any

from thinkact.errors import SetupError
from thinkact.graph import Graph, limits_of
from thinkact.message_size import check_messages
from thinkact.runs.run_context import parse_context
from thinkact.text import sendable


def work_of(messages: list[dict[str, Any]], agent: Graph, context: Any) -> dict[str, Any]:
    content = messages[-1]["content"]
    if not (content.strip() if isinstance(content, str) else content):
        raise SetupError("The message is empty. Say what you want done.")
    check_messages(messages, limits_of(agent))
    parse_context(context, agent)
    messages = [{"id": uuid.uuid4().hex, **sendable(message)} for message in messages]
    return {"messages": messages, "run": messages[-1]["id"], "context": context}

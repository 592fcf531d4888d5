"""The thread as the model sees it when it chooses its next calls."""

import json
from collections.abc import Sequence
from functools import partial

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage

from thinkact.artifacts import cell_text
from thinkact.models.tool_calling import transcript
from thinkact.models.tool_calling.guided.exchanges import table_in
from thinkact.models.tool_calling.guided.job import Job
from thinkact.models.tool_calling.guided.prompting import describe, prompt, with_system
from thinkact.text import counted, one_line

_SHOWN_ROWS = 6


def choosing_turns(job: Job, turns: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The system message is the same at every step, so that the engine reads it once."""
    instructions = prompt(
        "choose",
        tools=describe(map(job.in_brief, job.tools)),
        more_calls="" if job.is_one_call_at_a_time else prompt("more_calls"),
        one_for_each="" if job.is_one_call_at_a_time else f"\n{prompt('one_for_each')}",
    )
    system = with_system(job, instructions)
    rest = [message for message in turns if not isinstance(message, SystemMessage)]
    return transcript.plain_turns([system, *rest], "", partial(_write_step, job), write_result)


def _write_step(job: Job, message: AIMessage) -> str:
    """A query or a program goes by its tool's name alone, as the model chose it."""
    calls = [
        {"name": name} if job.is_query(name := call["name"]) or job.is_program(name) else call
        for call in transcript.as_written(message.tool_calls)
    ]
    return json.dumps({"calls": calls} if calls else {"answer": message.text}, ensure_ascii=False)


def write_result(result: ToolMessage) -> str:
    """Of a long table only the start, since its values travel without the model."""
    table = table_in(result)
    if not table or len(table.rows) <= _SHOWN_ROWS:
        return transcript.write_result(result)
    rows = [table.columns, *(list(map(cell_text, row)) for row in table.rows[:_SHOWN_ROWS])]
    lines = [" | ".join(one_line(cell, 100) for cell in row) for row in rows]
    total = counted(len(table.rows), "row") if table.is_whole else "Many rows"
    text = "\n".join((f"{total}, of which the first:", *lines, *table.notes))
    return transcript.write_result(result.model_copy(update={"content": text}))

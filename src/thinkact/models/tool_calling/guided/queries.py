"""Asking for a SQL query apart, as plain text. Inside JSON, a small model writes worse SQL."""

import re

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.messages.tool import ToolCall

from thinkact.flow import Flow
from thinkact.models.tool_calling.caller import ModelCaller
from thinkact.models.tool_calling.grammar import under_pattern
from thinkact.models.tool_calling.guided import keywords
from thinkact.models.tool_calling.guided.exchanges import exchanges_in
from thinkact.models.tool_calling.guided.grounding import invented_filter
from thinkact.models.tool_calling.guided.job import Job
from thinkact.models.tool_calling.guided.memories import with_related
from thinkact.models.tool_calling.guided.prompting import ask, prompt, with_system
from thinkact.models.tool_calling.guided.transcript import write_result
from thinkact.models.tool_calling.replies import cut_call, new_call, was_cut
from thinkact.models.tool_calling.schemas import ToolSchema
from thinkact.models.tool_calling.transcript import plain_turns

# No indentation, which is slow to write.
_BLOCK = r"\n?```sql\n{start}([^`\n]|\n[^` \n])*\n?```"
# What follows is an attempt to save the result, which is another tool's job.
_ENDS = [";\n", "\nINTO ", " INTO "]
_QUERY = re.compile(r"(?:```\w*\s*|\A\s*)((?:SELECT|WITH)\b.*?)\s*(?:;\s*)?(?:```|\Z)", re.S | re.I)


def ask_query(
    job: Job, caller: ModelCaller, tool: ToolSchema, question: str, note: str = ""
) -> Flow[ToolCall | None]:
    """None if the model writes no query, or only one that has failed already."""
    notes, start = [note, job.model_input.correction], "(SELECT|WITH) "
    for is_retry in (False, True):
        options = under_pattern(_BLOCK.format(start=start), caller.info.profile)
        if caller.info.profile.takes_stop_sequences:
            options["stop"] = _ENDS
        messages = _transcript(job, tool, question, notes)
        reply = yield from ask(job, caller, messages, options, is_retry=is_retry)
        if was_cut(reply):
            raise cut_call()
        text = re.split("|".join(_ENDS), reply.text)[0]
        if not (query := _QUERY.search(text)):
            return None
        call = new_call(tool.name, {tool.required[0]: query[1]})
        if (earlier := job.earlier_try(call)) and earlier.has_failed:
            notes.append(prompt("failed_before"))
        elif not is_retry and (quantity := _miscounted(job, question, query[1])):
            notes.append(prompt("add_up_column", name=quantity))
            start = r"SELECT SUM\("  # Told in words alone, the model often counts again.
        elif not is_retry and (advice := _advice_on(job, question, query[1])):
            notes.append(advice)
        else:
            return call
    return None


def _miscounted(job: Job, question: str, query: str) -> str | None:
    """A column such as seats, if the user asks how many there are and the query counts rows."""
    counted = keywords.words_of(keywords.counted_things(question))
    rest, counts = re.subn(r"(?i)\bcount\([^)]*\)", "", query)
    for name in job.quantities if counts else ():
        words = keywords.words_of(name)
        if words and words <= counted and name.casefold() not in rest.casefold():
            return name
    return None


def _advice_on(job: Job, question: str, query: str) -> str | None:
    """What to tell a model whose query would run, but give a wrong result."""
    is_dated = keywords.speaks_of_time(job.said_by_user)
    if not is_dated and (value := invented_filter(query, job.model_input.messages)):
        return prompt("invented_filter", value=value)
    counted, query = keywords.counted_things(question), query.casefold()
    named = [name for name in job.topics if keywords.speaks_of_any(counted, [name])]
    is_overlooked = "count(" in query and not any(name.casefold() in query for name in named)
    return prompt("use_column", name=named[0]) if named and is_overlooked else None


def _transcript(job: Job, tool: ToolSchema, question: str, notes: list[str]) -> list[BaseMessage]:
    turns: list[BaseMessage] = [with_system(job, prompt("query", tool=tool.description))]
    turns += (m for m in job.earlier if m.type in ("human", "ai") and m.text)
    turns.append(HumanMessage(with_related(job, question)))
    for done in exchanges_in(job.since):
        if done.call["name"] == tool.name:
            turns.append(AIMessage(f"```sql\n{done.call['args'].get(tool.required[0])}\n```"))
        turns.append(done.result)
    if job.exchanges and not notes[0]:
        notes = [prompt("retry_query" if job.exchanges[-1].has_failed else "next_query"), *notes]
    turns += (HumanMessage(note) for note in notes if note)
    return plain_turns(turns, "", lambda message: str(message.text), write_result)

"""Asking for a Python program apart, as plain text, and going on from what it did."""

import re
from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.messages.tool import ToolCall

from thinkact.flow import Flow
from thinkact.metadata import IS_PLACEHOLDER
from thinkact.models.tool_calling.addresses import given_addresses
from thinkact.models.tool_calling.caller import ModelCaller
from thinkact.models.tool_calling.grammar import under_pattern
from thinkact.models.tool_calling.guided import keywords
from thinkact.models.tool_calling.guided.available_tools import has_rows_for_answer
from thinkact.models.tool_calling.guided.destinations import recipients_named
from thinkact.models.tool_calling.guided.exchanges import Exchange
from thinkact.models.tool_calling.guided.job import Job, address_argument
from thinkact.models.tool_calling.guided.prompting import ask, prompt, with_system
from thinkact.models.tool_calling.guided.transcript import write_result
from thinkact.models.tool_calling.replies import new_call, was_cut
from thinkact.models.tool_calling.schemas import ToolSchema
from thinkact.models.tool_calling.transcript import plain_turns

_BLOCK = r"\n?```python\n[^`]+```"
_CODE = re.compile(r"```\w*\n(.*?)\s*```", re.S)
_MAX_TRIES = 3


def available_programs(job: Job) -> list[ToolSchema]:
    """One program for a request. A model that is offered another tends to write the same again."""
    return [] if job.programs or has_rows_for_answer(job) else job.program_tools


def program_to_correct(job: Job) -> ToolSchema | None:
    """The tool whose program has just failed, unless a person has refused some of it."""
    last = job.exchanges[-1] if job.exchanges else None
    if not (last and last in job.programs and _is_faulty(job, last)):
        return None
    is_refused = any(call["status"] == "rejected" for call in last.inner_calls)
    if is_refused or len(job.programs) >= _MAX_TRIES:
        return None
    return next((tool for tool in job.program_tools if tool.name == last.call["name"]), None)


def without_faulty_programs(job: Job) -> Job:
    """The job as if the programs that came to nothing had never been written.

    If that is all of them, it goes on with the other tools alone.
    """
    faulty = [done for done in job.programs if _is_faulty(job, done) and not job.is_change(done)]
    if not faulty or len(job.tools) == len(job.program_tools):
        return job
    ids = {done.call["id"] for done in faulty}

    def is_part_of_one(message: BaseMessage) -> bool:
        calls = getattr(message, "tool_calls", ())
        return getattr(message, "tool_call_id", None) in ids or any(c["id"] in ids for c in calls)

    given = job.model_input
    messages = [message for message in given.messages if not is_part_of_one(message)]
    schemas = given.schemas
    if len(faulty) == len(job.programs):
        schemas = {name: tool for name, tool in schemas.items() if not job.is_program(name)}
    return Job.of(replace(given, messages=messages, schemas=schemas))


def _is_faulty(job: Job, program: Exchange) -> bool:
    """Whether it failed, or neither changed nor showed anything."""
    is_idle = bool(IS_PLACEHOLDER.get(program.result)) and not job.is_change(program)
    return program.is_error or is_idle


def ask_program(job: Job, caller: ModelCaller, tool: ToolSchema) -> Flow[ToolCall | None]:
    """None if the model writes no program that is worth running."""
    notes = [job.model_input.correction]
    for is_retry in (False, True):
        options = under_pattern(_BLOCK, caller.info.profile)
        messages = _transcript(job, tool, notes)
        reply = yield from ask(job, caller, messages, options, is_retry=is_retry)
        if was_cut(reply) or not (code := _CODE.search(reply.text)):
            return None
        call = new_call(tool.name, {tool.required[0]: code[1]})
        advice = prompt("failed_before") if job.earlier_try(call) else _advice_on(job, code[1])
        if not advice:
            return call
        notes.append(advice)
    return None


def _advice_on(job: Job, code: str) -> str | None:
    """What to tell a model whose program would write where nobody has asked for that."""
    request, given = job.request.text, given_addresses(job.model_input.messages)
    if invented := [found for found in given_addresses([HumanMessage(code)]) if found not in given]:
        return prompt("invented_in_program", values=", ".join(invented))
    is_wanted = keywords.speaks_of_sending(request) or recipients_named(job)
    if is_wanted and not keywords.forbids_sending(request):
        return None
    senders = (tool.name for tool in job.write_tools if address_argument(tool))
    called = (name for name in senders if re.search(rf"\b{re.escape(name)}\(", code))
    return next((prompt("not_asked_to_call", name=name) for name in called), None)


def _transcript(job: Job, tool: ToolSchema, notes: list[str]) -> list[BaseMessage]:
    # A query tool's description has the tables.
    about = [tool.description, *(f"{t.name}: {t.description}" for t in job.query_tools)]
    turns: list[BaseMessage] = [with_system(job, prompt("program", tool="\n\n".join(about)))]
    turns += (m for m in job.earlier if m.type in ("human", "ai") and m.text)
    turns.append(job.request)
    for done in job.exchanges:
        if done in job.programs:
            turns.append(AIMessage(f"```python\n{done.call['args'].get(tool.required[0])}\n```"))
        turns.append(done.result)
    if job.programs:
        has_failed = job.programs[-1].has_failed
        notes = [prompt("retry_program" if has_failed else "print_result"), *notes]
    turns += (HumanMessage(note) for note in notes if note)
    return plain_turns(turns, "", lambda message: str(message.text), write_result)

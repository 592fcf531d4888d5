"""One step of the guided loop: test the condition, choose, write the call, or answer."""

import re
from itertools import zip_longest

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.messages.tool import ToolCall

from thinkact.flow import Flow
from thinkact.models.tool_calling import text
from thinkact.models.tool_calling.addresses import given_addresses
from thinkact.models.tool_calling.caller import ModelCaller
from thinkact.models.tool_calling.guided import answers, keywords, memories, programs, reports
from thinkact.models.tool_calling.guided.available_tools import (
    available_reads,
    available_writes,
    has_mailing_list,
    has_rows_for_answer,
    must_look_first,
)
from thinkact.models.tool_calling.guided.conditions import Condition, condition_of, settle
from thinkact.models.tool_calling.guided.destinations import (
    addresses_to_write,
    asks_for_a_write,
    destination_argument,
    still_to_write,
)
from thinkact.models.tool_calling.guided.job import Job, address_argument
from thinkact.models.tool_calling.guided.prompting import prompt
from thinkact.models.tool_calling.guided.queries import ask_query
from thinkact.models.tool_calling.guided.tool_choice import choose
from thinkact.models.tool_calling.guided.writes import CannotWrite, NeedsData, ask_write
from thinkact.models.tool_calling.replies import ModelInput, check_answer, new_call, rewritten
from thinkact.models.tool_calling.schemas import ToolSchema
from thinkact.text import one_line

_MAX_QUERIES_FOR_A_WRITE = 4


def ask_model(model_input: ModelInput, caller: ModelCaller) -> Flow[AIMessage]:
    if model_input.callable:
        job = Job.of(model_input)
        if call := memories.memory_call(job):
            return AIMessage("", tool_calls=[call])
        if memories.is_only_about_memory(job) and not model_input.must_call:
            return answers.report(job)
        model_input = memories.remaining_input(job)
    if not model_input.callable:
        return (yield from text.ask_model(model_input.without_tools(), caller))
    job = Job.of(model_input)
    condition = yield from condition_of(job, caller)
    reply = yield from _next_message(job, caller, condition)
    if model_input.must_call and not reply.tool_calls:
        # LangChain lists the tool that takes a structured answer last.
        reply = yield from _ask_model(
            job, caller, condition, model_input.callable[-1:], may_answer=False
        )
    if condition and reply.tool_calls:
        condition.keep_with(reply)
    return reply


def _next_message(job: Job, caller: ModelCaller, condition: Condition | None) -> Flow[AIMessage]:
    tool = programs.program_to_correct(job)
    if tool and (program := (yield from programs.ask_program(job, caller, tool))):
        return AIMessage("", tool_calls=[program])
    job = programs.without_faulty_programs(job)
    if query := _proposed_query(job):
        return AIMessage("", tool_calls=[query])
    is_open = condition and not condition.verdict
    if condition and is_open and (calls := (yield from settle(job, caller, condition))):
        return AIMessage("", tool_calls=calls)
    ruled_out = _ruled_out(condition)
    branch = condition.branch(job) if condition else job
    job = branch or job
    if _is_over(job):
        return answers.report(job, ruled_out)
    obstacle = _obstacle(job) if branch else ruled_out
    if obstacle and asks_for_a_write(job):
        return answers.report(job, obstacle)
    if not obstacle and (reply := (yield from _report_step(job, caller, condition))):
        return reply
    if obstacle and reports.files_due(job):
        return answers.report(job, obstacle)
    reads = available_reads(job)
    if not ruled_out and (tool := _query_to_correct(job, reads)):
        if query := (yield from ask_query(job, caller, tool, _question(job))):
            return AIMessage("", tool_calls=[query])
        reads.remove(tool)
    writes = [] if obstacle else available_writes(job)
    # With the condition met, the model is not asked for its own opinion of it.
    must_act = bool(condition and writes and still_to_write(job) and not job.writes)
    if must_act and (query := (yield from _query_for_content(job, caller, condition))):
        return AIMessage("", tool_calls=[query])
    must_go_on = bool(writes and _is_a_write_due(job)) or must_look_first(job)
    may_answer = not (must_act or must_go_on or job.model_input.must_call)
    tools = writes if must_act else [*reads, *writes]
    # A program would not keep to a condition's verdict.
    tools += [] if obstacle or condition else programs.available_programs(job)
    return (yield from _ask_model(job, caller, condition, tools, may_answer=may_answer))


def _report_step(
    job: Job, caller: ModelCaller, condition: Condition | None
) -> Flow[AIMessage | None]:
    """The next step towards the files that the request asks for, and the mail that carries them.

    None if the request has no such part left.
    """
    if problem := reports.obstacle(job):
        return answers.report(job, problem)
    if reports.files_due(job):
        tested_call = condition.tested_call if condition else None
        if call := (yield from reports.next_call(job, caller, _question(job), tested_call)):
            return AIMessage("", tool_calls=[call])
        return answers.report(job, "I found no query for it")
    if job.saves and not asks_for_a_write(job):
        return answers.report(job)
    if not reports.is_mail_ready(job):
        return None
    if question := reports.figure_for_the_mail(job):
        query = yield from ask_query(job, caller, job.query_tools[0], question)
        if query and not job.earlier_try(query):
            return AIMessage("", tool_calls=[query])
    tools = [tool for tool in job.write_tools if address_argument(tool)]
    return (yield from _ask_model(job, caller, condition, tools, may_answer=False))


def _query_for_content(
    job: Job, caller: ModelCaller, condition: Condition | None
) -> Flow[ToolCall | None]:
    """Fetch what a write is to hold, where the model would pass the condition's count off as it."""
    request = job.request.text
    if keywords.dictates_the_text(request) or keywords.asks_for_one_figure(request):
        return None
    count = condition.counting_read(job) if condition else None
    if not (count and count is job.reads[-1] and job.query_tools):
        return None
    note = prompt("needs_records")
    query = yield from ask_query(job, caller, job.query_tools[0], _question(job), note)
    return query if query and not job.earlier_try(query) else None


def _ask_model(
    job: Job,
    caller: ModelCaller,
    condition: Condition | None,
    tools: list[ToolSchema],
    *,
    may_answer: bool,
) -> Flow[AIMessage]:
    """If the model's choice leads nowhere, it chooses again from fewer tools."""
    choice = yield from choose(
        job, caller, _with_cues(job, condition), tools, may_answer=may_answer
    )
    calls, tool = choice.calls, choice.tool
    if _is_an_excuse(job, choice.answer):
        if not keywords.speaks_of_a_database(choice.answer):
            return (yield from text.ask_model(job.model_input.without_tools(), caller))
        tool = job.query_tools[0]
    if tool and job.is_program(tool.name):
        if not (program := (yield from programs.ask_program(job, caller, tool))):
            rest = [other for other in tools if other is not tool]
            return (yield from _ask_model(job, caller, condition, rest, may_answer=may_answer))
        calls = [program]
    elif tool and job.is_write(tool.name):
        # A value that was read only to test the condition need not be in the write.
        last_read = job.reads[-1].call["id"] if job.reads else None
        needs_finding = not condition or last_read != condition.tested_call
        try:
            calls = yield from _write(job, caller, tool, needs_finding=needs_finding)
        except CannotWrite as reason:
            return answers.report(job, str(reason))
    elif tool:
        query = yield from ask_query(job, caller, tool, _question(job))
        if not query and still_to_write(job):
            return answers.report(job, "I could not find that in the data")
        calls = [query] if query and not job.earlier_try(query) else []
    if calls:
        return rewritten(choice.reply, calls=calls)
    if tool or choice.is_repeat:
        rest = [other for other in tools if job.is_write(other.name) and job.reads]
        return (yield from _ask_model(job, caller, condition, rest, may_answer=may_answer))
    if not may_answer:
        return answers.report(job, "I found no call to make")
    if not has_rows_for_answer(job):
        check_answer(choice.reply, choice.answer)
    return rewritten(choice.reply, answer=answers.checked(job, choice.answer))


def _is_an_excuse(job: Job, answer: str) -> bool:
    """Whether a first answer talks about the tools, and neither uses them nor does without."""
    if job.exchanges or not job.query_tools or keywords.speaks_of_the_agent(job.request.text):
        return False
    names_a_tool = any(
        re.search(rf"['\"`]{re.escape(name)}\b", answer) for name in job.model_input.schemas
    )
    is_off_topic = not keywords.speaks_of_a_database(job.request.text)
    return names_a_tool or (is_off_topic and keywords.speaks_of_a_database(answer))


def _write(
    job: Job, caller: ModelCaller, tool: ToolSchema, *, needs_finding: bool
) -> Flow[list[ToolCall]]:
    """The write's calls, or first a query for what it lacks."""
    try:
        return (yield from ask_write(job, caller, tool, needs_finding=needs_finding))
    except NeedsData as lack:
        for reader in job.query_tools:
            if len(job.reads) < _MAX_QUERIES_FOR_A_WRITE:
                query = yield from ask_query(job, caller, reader, _question(job), lack.note)
                if query and not job.earlier_try(query):
                    return [query]
        raise


def _question(job: Job) -> str:
    """The request, for the model that writes its query."""
    request = str(job.request.text)
    if not (any(map(address_argument, job.write_tools)) and keywords.speaks_of_sending(request)):
        return request
    if not addresses_to_write(job):
        return f"{request}\n{prompt('with_addresses')}"
    # Shown the address to send to, the model looks for it in the tables.
    for address in [] if keywords.speaks_of_an_owner(request) else given_addresses([job.request]):
        request = request.replace(address, "me")
    return request


def _proposed_query(job: Job) -> ToolCall | None:
    """The query that the tool itself proposes. The model would only copy it, or fail to."""
    last = job.exchanges[-1] if job.exchanges else None
    if not (last and last.table and last.table.better_query and job.is_query(last.call["name"])):
        return None
    call = new_call(last.call["name"], dict.fromkeys(last.call["args"], last.table.better_query))
    return None if job.earlier_try(call) else call


def _query_to_correct(job: Job, reads: list[ToolSchema]) -> ToolSchema | None:
    """The tool whose last query was faulty, and did not just ask for something the data lacks."""
    last = job.exchanges[-1] if job.exchanges else None
    if not (last and last.is_error and last.table and not last.table.unknown_name):
        return None
    return next((tool for tool in reads if tool.name == last.call["name"]), None)


def _is_over(job: Job) -> bool:
    """Whether the writes so far end the job. A model that is asked again tends to write again."""
    if not job.writes or job.exchanges[-1] is not job.writes[-1]:
        return False
    last = job.writes[-1]
    if job.is_program(last.call["name"]):
        return last.has_failed or not still_to_write(job)
    if job.language_of(last.call["name"]) and last.is_error:
        return job.has_failed_too_often  # Code is worth correcting.
    if any(done.has_failed and done not in job.programs for done in job.writes):
        return True
    tool = job.model_input.schemas.get(last.call["name"])
    return bool(tool and destination_argument(tool)) and not still_to_write(job)


def _is_a_write_due(job: Job) -> bool:
    """Whether the model may not answer yet. Once it has a result, it tends to stop."""
    if job.writes:
        return False
    if not job.exchanges:
        return bool(still_to_write(job))
    request = job.request.text
    is_ordered = keywords.speaks_of_sending(request) or keywords.speaks_of_saving(request)
    return has_mailing_list(job) or (is_ordered and bool(still_to_write(job)))


def _ruled_out(condition: Condition | None) -> str:
    if condition and condition.verdict and not condition.verdict.is_met:
        return f'"{condition.text}" rules it out, as {condition.verdict.reason}'
    return ""


def _obstacle(job: Job) -> str:
    """Why the last read leaves nothing to write, if that is so."""
    last = job.reads[-1] if job.reads else None
    unknown = last.table.unknown_name if last and last.table else None
    # Another try would send something else in place of what the user named.
    if unknown and keywords.mentions(job.request.text, unknown):
        return f"the data has no {unknown}"
    if last and last.table and last.table.unknown_value:
        return f"the data has no {last.table.unknown_value}"
    if last and last.has_found_nothing:
        return "I found no such records"
    return ""


def _with_cues(job: Job, condition: Condition | None) -> list[BaseMessage]:
    """The thread with the request said again after each result: a small model heeds the end."""
    request = one_line(job.request.text)
    go_on = prompt("go_on", request=request)
    if condition and (verdict := condition.verdict) and not job.writes:
        cue = "is_met" if verdict.is_met else "is_not_met"
        go_on = prompt(cue, reason=verdict.reason, request=request)
    turns = [*job.earlier, job.request]
    for message, following in zip_longest(job.since, job.since[1:]):
        turns.append(message)
        if isinstance(message, ToolMessage) and not isinstance(following, ToolMessage):
            turns.append(HumanMessage(prompt("retry") if message.status == "error" else go_on))
    return turns

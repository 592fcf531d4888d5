"""What comes next: the calls of a plan or an outline, a second try at one, or the answer."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.messages.tool import ToolCall

from thinkact.flow import Flow
from thinkact.protocols.asking import Asker
from thinkact.protocols.small.answer import ask_answer
from thinkact.protocols.small.calls import ask_calls, ask_tool
from thinkact.protocols.small.grounding import invented_values
from thinkact.protocols.small.outline import ONE_STEP, Outline, outline_for
from thinkact.protocols.small.work import PLAN, Work
from thinkact.protocols.step import BETTER_QUERY, Step, new_call

_MOST_FAILURES = 3
_MEND = "That call failed. Read the error, and write the call again with the mistake corrected."
_NOT_GIVEN = "Use only values that I or a result gave, and so not {}."
_NO_CALL = "I could not do this step: {}"
_NOT_DONE = "I did not call {}: what I wrote for it held {}, which neither you nor a tool gave."


def take_step(step: Step, asker: Asker) -> Flow[AIMessage]:
    work = Work.of(step)
    reply = yield from _next_calls(work, asker)
    if not reply.tool_calls and step.must_call:
        # LangChain lists the tool that takes a structured answer last.
        reply = yield from ask_calls(work, asker, step.callable[-1:], step.messages, most=1)
    return reply if reply.tool_calls or reply.text else (yield from ask_answer(work, asker))


def _next_calls(work: Work, asker: Asker) -> Flow[AIMessage]:
    if not work.steps:
        outline = yield from outline_for(work, asker)
        return (
            yield from _follow(work, asker, outline.ahead(0)) if outline else _plan(work, asker)
        )
    last = work.steps[-1]
    outline, plan = Outline.of(last), list(last.additional_kwargs.get(PLAN, []))
    failed = [each for each in work.last_results if each.status == "error"]
    if better := _better_query(work):
        return _going_on(AIMessage("", tool_calls=[better]), outline, plan)
    if failed:
        return _going_on((yield from _mend(work, asker, failed[-1], outline)), outline, plan)
    if outline:
        return (yield from _follow(work, asker, outline.ahead(1)))
    tools = [each for each in work.step.callable if each.name in plan[:1]]
    reply = yield from ask_calls(work, asker, tools, work.step.messages, most=1)
    return _going_on((yield from _checked(work, asker, reply, None)), None, plan[1:])


def _going_on(reply: AIMessage, outline: Outline | None, plan: list[str]) -> AIMessage:
    if plan and reply.tool_calls:
        reply.additional_kwargs[PLAN] = plan
    return outline.keep_with(reply) if outline and reply.tool_calls else reply


def _plan(work: Work, asker: Asker) -> Flow[AIMessage]:
    """The first list is the plan. A call that needs an earlier result is written again later."""
    step, may_decline = work.step, not work.step.must_call
    may_doubt = may_decline and not work.request.response_metadata.get(ONE_STEP)
    reply = yield from ask_calls(
        work, asker, step.callable, step.messages, optional=may_decline, may_doubt=may_doubt
    )
    reply.tool_calls, plan = _split_off_dependent(reply.tool_calls, step.messages)
    return _going_on((yield from _checked(work, asker, reply, None)), None, plan)


def _split_off_dependent(
    calls: list[ToolCall], messages: Sequence[BaseMessage]
) -> tuple[list[ToolCall], list[str]]:
    """The calls that can run now, and the names of the tools that must wait for them."""
    said = " ".join(each.text for each in messages if isinstance(each, HumanMessage)).casefold()
    ready: list[ToolCall] = []
    for position, call in enumerate(calls):
        from_the_user = all(str(value).casefold() in said for value in call["args"].values())
        if call["name"] != calls[0]["name"] and not from_the_user:
            return ready, [each["name"] for each in calls[position:]]
        if call not in ready:
            ready.append(call)
    return ready, []


def _follow(work: Work, asker: Asker, due: list[Outline]) -> Flow[AIMessage]:
    """The call for the first of these steps that needs one."""
    # With no rows to go on, a later step would send or save a guess.
    for outline in [] if work.found_nothing else due:
        if reply := (yield from _call_for(work, asker, outline)):
            return _going_on((yield from _checked(work, asker, reply, outline)), outline, [])
    # Asked for an answer now, the model would say that all is done.
    has_acted = not all(work.only_reads(each["name"]) for each in work.calls)
    if due and (work.found_nothing or not has_acted):
        found = "".join(f"\n\n{e.name} gave: {e.text}" for e in work.last_results)
        return AIMessage(_NO_CALL.format(due[-1].steps[-1]) + found)
    return AIMessage("")


def _call_for(work: Work, asker: Asker, outline: Outline) -> Flow[AIMessage | None]:
    tools = outline.fitting(work.step.callable, work)
    # "Send the count to" can get the tool that counts, and then needs a second choice.
    for _ in range(2 if outline.ends_at_an_address else 1):
        chosen = (yield from ask_tool(work, asker, tools, outline.text)) if work.calls else tools
        reply = yield from ask_calls(work, asker, chosen, outline.turns(work), most=1)
        written = reply.tool_calls
        if _new_calls(reply, work, outline):
            return reply
        tools = [each for each in tools if each not in chosen]
        if not (written and tools and work.only_reads(written[0]["name"])):
            break
    return None


def _new_calls(reply: AIMessage, work: Work, outline: Outline | None) -> list[ToolCall]:
    """Its calls, aimed at what their step names, but for those that were made before."""
    aimed = (outline.aimed(each, work) if outline else each for each in reply.tool_calls)
    return [each for each in aimed if each and not work.has_made(each)]


def _mend(
    work: Work, asker: Asker, failed: ToolMessage, outline: Outline | None
) -> Flow[AIMessage]:
    """Only the tool that failed is offered: no later one may run on a result that never came."""
    if sum(each.status == "error" for each in work.results) >= _MOST_FAILURES:
        return AIMessage("")
    tools = [each for each in work.step.callable if each.name == failed.name]
    # Left to choose, it gives up. A read does no harm, so that one is asked for outright.
    must = work.only_reads(failed.name) and failed.text.startswith("Error")
    reply = yield from ask_calls(
        work, asker, tools, _turns(work, outline), hint=_MEND * must, most=1, optional=not must
    )
    reply.tool_calls = _new_calls(reply, work, outline)
    return (yield from _checked(work, asker, reply, outline))


def _turns(work: Work, outline: Outline | None) -> list[BaseMessage]:
    return outline.turns(work) if outline else work.step.messages


def _better_query(work: Work) -> ToolCall | None:
    """The one that the tool itself has proposed. The model would only copy it, or fail to."""
    results = work.last_results
    if len(results) != 1 or not work.is_query(name := str(results[0].name)):
        return None
    _, found, query = results[0].text.rpartition(f"\n{BETTER_QUERY}")
    tool = next((each for each in work.step.callable if each.name == name), None)
    if not (found and tool and tool.required):
        return None
    call = new_call(name, {tool.required[0]: query})
    return None if work.has_made(call) else call


def _checked(
    work: Work, asker: Asker, reply: AIMessage, outline: Outline | None
) -> Flow[AIMessage]:
    """`reply`, unless it writes an invented value: then a second try, or words that say so."""
    about = "\n".join(e.description for e in work.step.callable if work.only_reads(e.name))

    def invented(calls: list[ToolCall]) -> dict[str, str]:
        writes = (each for each in calls if work.writes(each["name"]))
        found = (
            (each["name"], invented_values(each, work.step.messages, about)) for each in writes
        )
        return {name: ", ".join(values) for name, values in found if values}

    for name, values in invented(reply.tool_calls).items():
        others = [each for each in reply.tool_calls if each["name"] != name]
        hint, most = _NOT_GIVEN.format(values), len(reply.tool_calls) - len(others)
        tools, turns = [work.step.schemas[name]], _turns(work, outline)
        reply = yield from ask_calls(work, asker, tools, turns, hint=hint, most=most)
        if not reply.tool_calls or invented(reply.tool_calls):
            return AIMessage(_NOT_DONE.format(name, values))
        reply.tool_calls += others
    if outline:
        reply.tool_calls = _new_calls(reply, work, outline)
    return reply

"""The `json` protocol for SmolLM2, which was trained to list all of a request's calls at once.

It was not trained to read results: shown one, it calls again, whether or not the work is done.
So its first list is taken as the plan. A call that depends on an earlier one is written again
once that result is known, and the answer is asked for apart, in plain words, without tools.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.messages.tool import ToolCall

from thinkact.flow import Flow
from thinkact.protocols.actions import read_json_calls
from thinkact.protocols.asking import Asker
from thinkact.protocols.grammar import (
    MOST_CALLS,
    call_list,
    call_schemas,
    under_rules,
    under_schema,
)
from thinkact.protocols.schemas import ToolSchema
from thinkact.protocols.step import Step, Visible, check_answer, cut_call, rewritten, was_cut
from thinkact.protocols.transcript import plain_turns

_INSTRUCTIONS = """You are an expert in calling functions. You get a question and a list of \
functions. Make one or more function calls to do what the question asks. If none of the functions \
fits, say that the query cannot be answered with the provided tools.

Your tools:
<tools>{tools}</tools>

Write calls strictly in this format, with no other text:
<tool_call>[
{{"name": "func_name", "arguments": {{"argument": "value"}}}},
... (more calls if needed)
]</tool_call>"""
_CALLS = 'start: "<tool_call>" body "</tool_call>"'
# The model declines tools in prose, never with an empty list. One word of it is enough to tell.
_OR_DECLINE = r" | /[^<\[{\s]{1,3}/"
_MEND = "That call failed. Read the error, and write the call again with the mistake corrected."
_ANSWER = "Using these results, reply to me in plain words."
_OWN_UP = "That failed, so there is no result. Tell me in one sentence what went wrong."
_PLAN = "planned_tools"
_MOST_FAILURES = 3


def take_step(step: Step, asker: Asker) -> Flow[AIMessage]:
    steps, results = _current_run(step.messages)
    done = [call for each in steps for call in each.tool_calls]
    plan: list[str] = list(steps[-1].additional_kwargs.get(_PLAN, [])) if steps else []
    failed = [each for each in results if each.status == "error"]
    if not steps:
        reply, calls = yield from _ask_calls(
            step, asker, step.callable, optional=not step.must_call
        )
        calls, plan = _split_off_dependent(calls, step.messages)
    elif any(each.tool_call_id == call["id"] for each in failed for call in steps[-1].tool_calls):
        # What was planned next must not run on a result that never came.
        tools = [
            each for each in step.callable if each.name not in plan or each.name == done[-1]["name"]
        ]
        # Left to choose, it gives up. A read does no harm, so that one is asked for outright.
        must_mend = _only_reads(step, failed[-1].name) and failed[-1].text.startswith("Error")
        tools = [each for each in tools if each.name == failed[-1].name] if must_mend else tools
        tools = tools if len(failed) < _MOST_FAILURES else []
        mending = replace(step, correction=step.correction or _MEND) if must_mend else step
        reply, calls = yield from _ask_calls(mending, asker, tools, most=1, optional=not must_mend)
        calls = [call for call in calls if as_written([call])[0] not in as_written(done)]
    else:
        tools = [each for each in step.callable if each.name in plan[:1]]
        reply, calls = yield from _ask_calls(step, asker, tools, most=1)
        plan = plan[1:]
    if not calls and step.must_call:
        # LangChain lists the tool that takes a structured answer last.
        reply, calls = yield from _ask_calls(step, asker, step.callable[-1:], most=1)
    if not calls:
        return (yield from _ask_answer(step, asker))
    message = rewritten(reply, calls=calls)
    if plan:
        message.additional_kwargs[_PLAN] = plan
    return message


def _current_run(messages: Sequence[BaseMessage]) -> tuple[list[AIMessage], list[ToolMessage]]:
    start = max((n for n, each in enumerate(messages) if isinstance(each, HumanMessage)), default=0)
    return (
        [each for each in messages[start:] if isinstance(each, AIMessage) and each.tool_calls],
        [each for each in messages[start:] if isinstance(each, ToolMessage)],
    )


def _only_reads(step: Step, name: str | None) -> bool:
    declared = (getattr(t, "metadata", None) for t in step.tools if getattr(t, "name", "") == name)
    return (next(declared, None) or {}).get("effect") == "read"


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


def _ask_calls(
    step: Step,
    asker: Asker,
    tools: list[ToolSchema],
    *,
    most: int = MOST_CALLS,
    optional: bool = False,
) -> Flow[tuple[AIMessage, list[ToolCall]]]:
    if not (allowed := call_schemas(tools, step.messages)):
        return AIMessage(""), []
    listed = json.dumps([each.as_function() for each in step.callable], ensure_ascii=False)
    instructions = _INSTRUCTIONS.format(tools=listed)
    messages = plain_turns(step.corrected, instructions, _write_step, write_result)
    if asker.traits.kind == "embedded":
        rules = _CALLS + _OR_DECLINE if optional else _CALLS
        options = under_rules(rules, call_list(allowed, 1, most))
    else:
        options = under_schema(call_list(allowed, int(not optional), most), asker.traits.kind)
    reply = yield from asker.ask(messages, lambda _: Visible(), **{**options, **step.options})
    if was_cut(reply):
        raise cut_call()
    declined = not reply.text.lstrip().startswith(("<", "["))
    return reply, [] if declined else read_json_calls(reply.text, step.schemas)


def _ask_answer(step: Step, asker: Asker) -> Flow[AIMessage]:
    """The chat without its calls: each request is followed by what was found for it."""
    calls = {
        call["id"]: call
        for each in step.messages
        if isinstance(each, AIMessage)
        for call in each.tool_calls
    }

    def write_finding(result: ToolMessage) -> str:
        arguments = calls.get(result.tool_call_id, {"args": {}})["args"]
        return f"{result.name}({', '.join(map(str, arguments.values()))}) gave:\n{result.text}"

    messages = step.corrected
    if isinstance(messages[-1], ToolMessage):
        steps, results = _current_run(messages)
        last = results[-len(steps[-1].tool_calls) :] if steps else results
        has_failed = all(each.status == "error" for each in last)
        messages = [*messages, HumanMessage(_OWN_UP if has_failed else _ANSWER)]
    turns = plain_turns(
        messages, "", lambda each: "" if each.tool_calls else each.text, write_finding
    )
    reply = yield from asker.ask(turns, lambda so_far: Visible(answer=so_far), **step.options)
    check_answer(reply, reply.text)
    return rewritten(reply, answer=reply.text.strip())


def as_written(calls: Sequence[ToolCall]) -> list[dict[str, Any]]:
    return [{"name": call["name"], "arguments": call["args"]} for call in calls]


def _write_step(message: AIMessage) -> str:
    if not message.tool_calls:
        return message.text
    return (
        f"<tool_call>{json.dumps(as_written(message.tool_calls), ensure_ascii=False)}</tool_call>"
    )


def write_result(result: ToolMessage) -> str:
    return f"Result of {result.name}:\n{result.text}"

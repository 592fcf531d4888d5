"""Asking for calls, in the format that the model was trained on."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.messages.tool import ToolCall

from thinkact.flow import Flow
from thinkact.models.wire import FIRST_TOKEN_ODDS
from thinkact.protocols.actions import read_json_calls
from thinkact.protocols.addresses import given_addresses
from thinkact.protocols.asking import Asker
from thinkact.protocols.grammar import (
    MOST_CALLS,
    call_list,
    call_schemas,
    exact_object,
    under_rules,
    under_schema,
)
from thinkact.protocols.schemas import ToolSchema
from thinkact.protocols.small.work import Work
from thinkact.protocols.step import Visible, cut_call, rewritten, was_cut
from thinkact.protocols.transcript import as_written, plain_turns, write_result

_INSTRUCTIONS = """You are an expert in calling functions. You get a question and a list of \
functions. Make one or more function calls to do what the question asks. If no function can be \
used, say so and refuse. If the question lacks parameters that a function requires, say so too.

Your tools:
<tools>{tools}</tools>

Write calls strictly in this format, with no other text. If no call is needed, leave the list \
empty: '[]'.
<tool_call>[
{{"name": "func_name", "arguments": {{"argument": "value"}}}},
... (more calls if needed)
]</tool_call>"""
_CALLS = 'start: "<tool_call>" body "</tool_call>"'
# The model declines tools in prose, never with an empty list. One word of it is enough to tell.
_OR_DECLINE = r" | /[^<\[{\s]{1,3}/"
# It all but always calls. Where a tool does fit, its odds of beginning with prose stay under this.
_DOUBT = 0.01
_DOUBT_IF_LIKELY = 0.15
# It writes ü as an escape, and the grammar allows only those of control characters.
_BENT_LETTER = re.compile(r"([^\W\d_]*)\\u00[01][0-9a-fA-F]([^\W\d_]*)")


def ask_calls(
    work: Work,
    asker: Asker,
    tools: Sequence[ToolSchema],
    turns: Sequence[BaseMessage],
    *,
    hint: str = "",
    most: int = MOST_CALLS,
    optional: bool = False,
    may_doubt: bool = False,
) -> Flow[AIMessage]:
    """A message whose calls are of `tools`. It has none if the model declines."""
    step = work.step
    allowed = call_schemas([_as_asked_for(each, work) for each in tools], step.messages)
    if not allowed:
        return AIMessage("")
    added = [HumanMessage(each) for each in (hint, step.correction) if each]
    messages = _prompt(work, [*turns, *added])
    if asker.traits.kind == "embedded":
        rules = _CALLS + _OR_DECLINE if optional else _CALLS
        options = under_rules(rules, call_list(allowed, 1, most))
        options |= {"logprobs": True, "top_logprobs": 5} if may_doubt else {}
    else:
        options = under_schema(call_list(allowed, int(not optional), most), asker.traits.kind)
    reply = yield from asker.ask(messages, lambda _: Visible(), **{**options, **step.options})
    odds = reply.response_metadata.pop(FIRST_TOKEN_ODDS, {})
    doubt = sum(each for token, each in odds.items() if token.strip().isalpha())
    if was_cut(reply) and doubt <= _DOUBT:
        raise cut_call()
    calls: list[ToolCall] = []
    if reply.text.lstrip().startswith(("<", "[")) and not was_cut(reply):
        calls = read_json_calls(_with_letters(reply.text, step.messages), step.schemas)
    if doubt <= (_DOUBT_IF_LIKELY if _is_likely(calls, work) else _DOUBT):
        return rewritten(reply, calls=calls)
    work.held_back += [each["name"] for each in calls]
    return rewritten(reply)


def ask_tool(
    work: Work, asker: Asker, tools: list[ToolSchema], task: str
) -> Flow[list[ToolSchema]]:
    """The tool for `task`, asked with no result in sight: shown one, it takes that tool again."""
    if len(tools) < 2:
        return tools
    if asker.traits.kind == "embedded":
        rules = r'start: "<tool_call>[{\"name\": " body'
        options = under_rules(rules, {"enum": [each.name for each in tools]})
    else:
        names = [exact_object(name={"const": each.name}) for each in tools]
        options = under_schema(call_list(names, 1, 1), asker.traits.kind)
    system = [each for each in work.earlier if isinstance(each, SystemMessage)]
    prompt = _prompt(work, [*system, HumanMessage(task)])
    reply = yield from asker.ask(prompt, lambda _: Visible(), **{**options, **work.step.options})
    named = reply.text.partition(":")[2]
    return [each for each in tools if json.dumps(each.name, ensure_ascii=False) in named]


def _prompt(work: Work, turns: Sequence[BaseMessage]) -> list[BaseMessage]:
    """All the tools are listed each time, so that the engine has read that part already."""
    listed = json.dumps([each.as_function() for each in work.step.callable], ensure_ascii=False)
    return plain_turns(turns, _INSTRUCTIONS.format(tools=listed), _write_step, write_result)


def _is_likely(calls: list[ToolCall], work: Work) -> bool:
    """A call on an address that the request names, or a search, which may always find something."""
    named = given_addresses([work.request])
    if any(value in named for each in calls for value in each["args"].values()):
        return True
    searches = any(work.only_reads(e.name) and e.required == ["query"] for e in work.step.callable)
    return searches and all(work.only_reads(each["name"]) for each in calls)


def _as_asked_for(tool: ToolSchema, work: Work) -> ToolSchema:
    """Left free, the model gives a table's name or a condition for a query."""
    if not work.is_query(tool.name):
        return tool
    whole: dict[str, Any] = {"type": "string", "pattern": "^(SELECT|WITH) "}
    properties = tool.properties | dict.fromkeys(tool.required[:1], whole)
    return replace(tool, parameters={**tool.parameters, "properties": properties})


def _with_letters(written: str, messages: Sequence[BaseMessage]) -> str:
    def as_it_stood(bent: re.Match[str]) -> str:
        seen = " ".join(each.text for each in messages)
        found = (
            re.search(rf"{bent[1]}[^\W\x00-\x7f]{bent[2]}", seen) if any(bent.groups()) else None
        )
        return found[0] if found else bent[0]

    return _BENT_LETTER.sub(as_it_stood, written)


def _write_step(message: AIMessage) -> str:
    if not message.tool_calls:
        return message.text
    calls = json.dumps(as_written(message.tool_calls), ensure_ascii=False)
    return f"<tool_call>{calls}</tool_call>"

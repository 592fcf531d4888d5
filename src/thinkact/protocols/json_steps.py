"""The `json` protocol: a step decoded under a grammar, in the format that the model knows."""

import json
import re
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from pydantic_core import from_json

from thinkact.flow import Flow
from thinkact.models.traits import Traits
from thinkact.protocols import text
from thinkact.protocols.actions import read_json_calls
from thinkact.protocols.asking import Asker
from thinkact.protocols.grammar import (
    MOST_CALLS,
    call_list,
    call_schemas,
    exact_object,
    under_rules,
    under_schema,
)
from thinkact.protocols.schemas import parse_json
from thinkact.protocols.small import steps as small
from thinkact.protocols.step import (
    BadReply,
    Step,
    Visible,
    check_answer,
    cut_call,
    rewritten,
    split_thinking,
    was_cut,
)
from thinkact.protocols.transcript import as_written, plain_turns, write_result

_GENERIC = """You can call these tools:
{tools}

Reply with one JSON object. To call tools, whose results you then get:
{{"thought": "what you need", "calls": [{{"name": "tool_name", "arguments": {{}}}}]}}
When you are done, or need no tool:
{{"thought": "what you found", "answer": "your answer for the user"}}"""
_HERMES = """# Tools

These functions can help you with the request:
<tools>
{tools}
</tools>

Write each call like this. When you need no call, answer in plain words.
<tool_call>
{{"name": "function_name", "arguments": {{}}}}
</tool_call>"""
_HERMES_CALLS = rf'("<tool_call>\n" body "\n</tool_call>" "\n"?){{1,{MOST_CALLS}}}'
_HERMES_ANSWER = r" | /[^<{](.|\n)*/"


def is_small(traits: Traits) -> bool:
    return "smollm2" in traits.name.lower()


def take_step(step: Step, asker: Asker) -> Flow[AIMessage]:
    family = asker.traits.name.lower()
    if is_small(asker.traits):
        return (yield from small.take_step(step, asker))
    if not (calls := call_schemas(step.callable, step.messages)):
        return (yield from text.take_step(step.without_tools(), asker))
    # Only the embedded engine takes a grammar with tags around the JSON.
    if asker.traits.kind == "embedded" and ("qwen" in family or "hermes" in family):
        return (yield from _hermes_step(step, asker, calls))
    return (yield from _generic_step(step, asker, calls))


def _tool_lines(step: Step) -> str:
    return "\n".join(json.dumps(each.as_function(), ensure_ascii=False) for each in step.callable)


def _generic_step(step: Step, asker: Asker, calls: list[dict[str, Any]]) -> Flow[AIMessage]:
    words = {"type": "string"}
    lead = {"thought": words} if step.with_thoughts else {}
    forms = [exact_object(**lead, calls=call_list(calls, fewest=1))]
    if not step.must_call:
        forms.append(exact_object(**lead, answer=words))
    template = _GENERIC if lead else re.sub(r'"thought": "[^"]*", ', "", _GENERIC)
    instructions = template.format(tools=_tool_lines(step))
    write_step = partial(_write_generic, with_thought=step.with_thoughts)
    messages = plain_turns(step.corrected, instructions, write_step, write_result)
    options = {**under_schema({"anyOf": forms}, asker.traits.kind), **step.options}
    reply = yield from asker.ask(messages, _visible_generic, **options)
    body = split_thinking(reply.text).answer.strip().strip("`").removeprefix("json")
    try:
        fields = {**parse_json(body)}
    except (ValueError, TypeError):
        check_answer(reply, _visible_generic(body).answer or body)
        raise BadReply("Your reply was not one whole JSON object. Write it again.") from None
    thought = str(fields.get("thought") or "")
    if fields.get("calls"):
        found = read_json_calls(json.dumps(fields["calls"]), step.schemas)
        return rewritten(reply, thought=thought, calls=found)
    answer = "" if fields.get("answer") is None else fields["answer"]
    answer = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
    check_answer(reply, answer)
    return rewritten(reply, thought=thought, answer=answer)


def _write_generic(message: AIMessage, *, with_thought: bool) -> str:
    fields: dict[str, Any] = {"thought": "", "answer": message.text}
    if message.tool_calls:
        fields = {"thought": message.text, "calls": as_written(message.tool_calls)}
    if not with_thought:
        del fields["thought"]
    return json.dumps(fields, ensure_ascii=False)


def _visible_generic(so_far: str) -> Visible:
    try:
        fields = {**from_json(so_far, allow_partial="trailing-strings")}
    except (ValueError, TypeError):
        return Visible()
    return Visible(str(fields.get("thought") or ""), str(fields.get("answer") or ""))


def _hermes_step(step: Step, asker: Asker, calls: list[dict[str, Any]]) -> Flow[AIMessage]:
    instructions = _HERMES.format(tools=_tool_lines(step))
    messages = plain_turns(step.corrected, instructions, _write_hermes, _write_hermes_result)
    forms = _HERMES_CALLS if step.must_call else _HERMES_CALLS + _HERMES_ANSWER
    # Of a model's end tokens the grammar knows one, which need not be the one that it writes.
    end = asker.traits.end_token
    rules = f"start: ({forms}) {end}?" if re.fullmatch(r"<[^<>\s]+>", end) else f"start: {forms}"
    options = {**under_rules(rules, {"anyOf": calls}), **step.options}
    reply = yield from asker.ask(messages, _visible_hermes, **options)
    # Given no tools of its own, the engine leaves the tags in the text.
    thought, tag, rest = reply.text.partition("<tool_call>")
    if not tag:
        check_answer(reply, thought)
        return rewritten(reply, answer=thought)
    if was_cut(reply):
        raise cut_call()
    return rewritten(reply, thought=thought.strip(), calls=read_json_calls(rest, step.schemas))


def _write_hermes(message: AIMessage) -> str:
    calls = (
        f"<tool_call>\n{json.dumps(call, ensure_ascii=False)}\n</tool_call>"
        for call in as_written(message.tool_calls)
    )
    return "\n".join(filter(None, (message.text, *calls)))


def _write_hermes_result(result: ToolMessage) -> str:
    return f"<tool_response>\n{result.text}\n</tool_response>"


def _visible_hermes(so_far: str) -> Visible:
    return Visible(answer=so_far.partition("<")[0])

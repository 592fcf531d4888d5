"""Splitting a job into steps in words. Asked for all its calls, the model drops or guesses some."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.tool import ToolCall

from thinkact.flow import Flow
from thinkact.models.wire import ENDS_FIXED_START
from thinkact.protocols.addresses import is_address
from thinkact.protocols.asking import Asker
from thinkact.protocols.schemas import ToolSchema
from thinkact.protocols.small.calls import ask_tool
from thinkact.protocols.small.work import OUTLINE, Work
from thinkact.protocols.step import ONE_ROW, Visible, was_cut

ONE_STEP = "one_step"
"""In the metadata of a request that has been split already."""
_LONGEST_REQUEST = 500
_MOST_STEPS = 6
_SPLIT = "Split the request into its steps, in English, one on each line. Add no step of your own."
# One of each shape of request. No tool is shown, so none of these can turn into a call.
_EXAMPLES = {
    "How many tickets were closed in May, and by whom?": [
        "How many tickets were closed in May, and by whom?"
    ],
    "Mail help@example.org the weight of the heaviest parcel.": [
        "Find the weight of the heaviest parcel.",
        "Mail it to help@example.org.",
    ],
    "Email desk@example.org that I cannot come.": ["Email desk@example.org that I cannot come."],
    "Take the rate from rates.md, halve it and put that in log.md": [
        "Read the file rates.md.",
        "Calculate half of the rate.",
        "Save it to the file log.md.",
    ],
    "I am at pilot@example.org now. When is the next flight?": ["When is the next flight?"],
    "Total the hours of all shifts and note them in hours.md": [
        "Find the total hours of all shifts.",
        "Save it to the file hours.md.",
    ],
    "Put the line 'done' in status.md": ["Put the line 'done' in status.md"],
    "Get the serial from box.md and copy it to list.md": [
        "Read the file box.md.",
        "Save the serial to the file list.md.",
    ],
    "Узнай, когда уходит последний поезд, и сохрани время в поезд.md": [
        "Find when the last train leaves.",
        "Save the time to the file поезд.md.",
    ],
}
_NUMBERED = re.compile(r"^\d+\. (.+)$", re.MULTILINE)
_ONE_FIGURE = re.compile(rf"\A{ONE_ROW}[^=\n]+\) = (.*)\Z")
# An address or a file's name.
_TARGET = re.compile(r"[\w+/-][\w.+/@-]*[@.][^\W\d]+")


@dataclass(frozen=True)
class Outline:
    """It is kept with each message that was written for one of its steps."""

    steps: list[str]
    at: int = 0

    @classmethod
    def of(cls, message: BaseMessage) -> "Outline | None":
        kept = message.additional_kwargs.get(OUTLINE)
        return cls(**kept) if kept else None

    @property
    def text(self) -> str:
        return self.steps[self.at]

    @property
    def ends_at_an_address(self) -> bool:
        return not self.ahead(1) and any(map(is_address, _TARGET.findall(self.text)))

    def keep_with(self, message: AIMessage) -> AIMessage:
        message.additional_kwargs[OUTLINE] = asdict(self)
        return message

    def ahead(self, by: int) -> list["Outline"]:
        return [replace(self, at=at) for at in range(self.at + by, len(self.steps))]

    def turns(self, work: Work) -> list[BaseMessage]:
        """This step as a request of its own. Shown an earlier call, the model makes it again."""
        own = next((n for n, each in enumerate(work.since) if self.of(each) == self), None)
        found = [e for e in work.since[:own] if isinstance(e, ToolMessage) and e.status != "error"]
        # A step leaves out some of the request's wording, which a mail or a file needs.
        context = [work.request] if found else []
        tries = [] if own is None else work.since[own:]
        return [*work.earlier, *context, *map(_bare, found), HumanMessage(self.text), *tries]

    def fitting(self, tools: list[ToolSchema], work: Work) -> list[ToolSchema]:
        """A step that names only an address is no step for a tool that writes somewhere else."""
        named = _TARGET.findall(self.text)
        mailers = [each for each in tools if _takes_an_address(each)]
        if not (mailers and named and all(map(is_address, named))):
            return tools
        return [each for each in tools if each in mailers or not work.writes(each.name)]

    def aimed(self, call: ToolCall, work: Work) -> ToolCall | None:
        """`call` on what this step names, if it would go to another address or step's file.

        None for a write that comes too early, and for a needless step, such as "save the file"
        after the step that saves it.
        """
        if work.only_reads(call["name"]):
            return call
        here, arguments = _TARGET.findall(self.text), call["args"]
        earlier, later = (
            {*_TARGET.findall(" ".join(steps))} - {*here}
            for steps in (self.steps[: self.at], self.steps[self.at + 1 :])
        )
        texts = {name: value for name, value in arguments.items() if isinstance(value, str)}
        if any(each in later - earlier for each in texts.values()):
            return None
        for name, value in texts.items():
            alike = [each for each in here if is_address(each) == is_address(value)]
            is_mentioned = any(each in text for each in alike for text in texts.values())
            is_astray = value in earlier or (is_address(value) and not is_mentioned)
            if is_astray and len(alike) == 1 and alike[0] not in texts.values():
                return {**call, "args": arguments | {name: alike[0]}}
        is_done = any(each["name"] == call["name"] for each in work.calls)
        is_needless = not here and earlier & {*texts.values()} and (self.ahead(1) or is_done)
        return None if is_needless else call


def _takes_an_address(tool: ToolSchema) -> bool:
    fields = (each for each in tool.properties.values() if isinstance(each, dict))
    forms = (f for e in fields for f in (e, e.get("items"), *e.get("anyOf", ())))
    return any(isinstance(each, dict) and each.get("format") == "email" for each in forms)


def _bare(result: ToolMessage) -> ToolMessage:
    """Or a mail reads "count(*) = 7"."""
    return result.model_copy(update={"content": _ONE_FIGURE.sub(r"\1", result.text)})


def outline_for(work: Work, asker: Asker) -> Flow[Outline | None]:
    """Only for a job that reads and then writes. Anything else is better done in one go."""
    step, request = work.step, work.request
    names = [each.name for each in step.callable]
    can_chain = any(map(work.writes, names)) and any(map(work.only_reads, names))
    is_split = step.must_call or request.response_metadata.get(ONE_STEP)
    if is_split or not (can_chain and may_be_a_job(request.text)):
        return None
    prompt, stop = splitting_prompt(request.text), [f"\n{_MOST_STEPS + 2}."]
    reply = yield from asker.ask(prompt, lambda _: Visible(), stop=stop)
    if len(steps := steps_in(reply, step.messages)) < 2:
        return None
    if not _TARGET.search(" ".join(steps[1:])):
        last = yield from ask_tool(work, asker, step.callable, steps[-1])
        if not any(work.writes(each.name) for each in last):
            return None
    return Outline(steps)


def may_be_a_job(request: str) -> bool:
    """Asked to split a plain question, the model sets about answering it."""
    # A longer request holds a text to pass on, or a pattern's own instructions.
    if len(request) > _LONGEST_REQUEST or "\n\n" in request:
        return False
    return not request.rstrip().endswith(("?", "？")) or bool(_TARGET.search(request))


def splitting_prompt(request: str) -> list[BaseMessage]:
    turns: list[BaseMessage] = [SystemMessage(_SPLIT)]
    for example, steps in _EXAMPLES.items():
        listed = "\n".join(f"{number}. {each}" for number, each in enumerate(steps, 1))
        turns += [HumanMessage(example), AIMessage(listed)]
    turns[-1].response_metadata[ENDS_FIXED_START] = True
    return [*turns, HumanMessage(request)]


def steps_in(reply: AIMessage, thread: Sequence[BaseMessage]) -> list[str]:
    """None if there are too many, or if one names a file or an address that nobody has."""
    steps, said = _NUMBERED.findall(reply.text), " ".join(each.text for each in thread)
    is_sound = not was_cut(reply) and all(each in said for each in _TARGET.findall(reply.text))
    return steps if is_sound and len(steps) <= _MOST_STEPS else []

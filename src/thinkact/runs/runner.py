"""`Runner`: starts, resumes and forks a thread in this process."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessageChunk, BaseMessage, HumanMessage, RemoveMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from thinkact import flow
from thinkact.attachments import Block, content_of
from thinkact.context import with_context
from thinkact.errors import DecisionError, SetupError
from thinkact.graph import Graph
from thinkact.journal.contract import Decider, holding
from thinkact.journal.decision_log import log_under_lock
from thinkact.journal.saver import Journal
from thinkact.limits import Limits
from thinkact.message_size import check_messages
from thinkact.models.failures import ModelFailure
from thinkact.new_input import paused_meanwhile
from thinkact.provenance.source import has_only_trusted_destinations
from thinkact.runs.agent_tools import tools_by_name
from thinkact.runs.answers import checked_decision
from thinkact.runs.build import build_agent, check_model_reads
from thinkact.runs.fork import fork
from thinkact.runs.graph_input import values_for_interrupts
from thinkact.runs.interrupts import is_graphs_own
from thinkact.runs.ordering import waiting_for
from thinkact.runs.result import Result, find_result, read_result
from thinkact.runs.settings import Settings
from thinkact.runs.uploads.agents import agent_for, with_uploads
from thinkact.runs.withdrawing import withdrawals
from thinkact.text import sendable, shorten
from thinkact.tool_calls.decisions import CHOICES, logged, login_name

Decisions = Mapping[str, dict[str, Any]]
"""By call id."""


def new_thread_id() -> str:
    return secrets.token_hex(4)


@dataclass
class Runner:
    settings: Settings
    journal: Journal
    thread: str
    on_message: Callable[[BaseMessage, str], None]
    """Gets the chunks of each reply, and then every new message whole, with its indent."""
    first_task: str = ""
    """Chooses the part of a large schema that the model is shown."""
    stores_settings: bool = True
    """False if `agent` is the user's own, which the settings could not build again."""
    context: Any = None
    """LangGraph's runtime context."""

    _shown: list[str] | None = None
    """The questions that the user can know of, and so may decide, or reject with a new message."""

    @cached_property
    def agent(self) -> Graph:
        return build_agent(self.settings, self.journal, task=self.first_task)

    @property
    def config(self) -> RunnableConfig:
        return {"configurable": {"thread_id": self.thread}}

    def result(self) -> Result:
        result = self._find_result() or read_result(self.journal, self.thread)  # Which raises.
        self._shown = waiting_for(result)
        return result

    def start(self, task: str, attachments: Sequence[Block] = ()) -> Result:
        if not task.strip():
            raise SetupError("The task is empty. Say what you want done.")
        message = HumanMessage(content_of(sendable(task), list(attachments)))
        # Before the model is loaded, or the thread is made.
        check_messages(message, Limits())
        check_model_reads(self.settings, message)
        self.first_task = self.first_task or task
        if self._shown is None:
            self._shown = self._waiting_for()
        agent = self.agent
        with holding(self.journal.locks, self.thread):
            # Another process may have used the thread while the model loaded, or between turns.
            if not set(self._waiting_for()) <= set(self._shown):
                raise paused_meanwhile(self.thread)
            if self._shown:
                withdrawn = withdrawals(
                    self.thread, self.result(), Decider(login_name(), "command")
                )
                log_under_lock(self.journal.writer, self.thread, withdrawn)
            return self._stream(agent, {"messages": [message]})

    def resume(self, decisions: Decisions) -> Result:
        # Checked first without the lock and the model, which can both take a while to get.
        shown, before = self._shown, self.result()
        shown = waiting_for(before) if shown is None else shown
        answers = before.status != "running" and self._answers(before, decisions, {*shown})
        if not answers and before.answer is not None:
            return before
        self.first_task = self.first_task or before.first_task
        agent = self.agent
        self.check_edits(before, decisions)  # Or the rows before a mistyped one would run.
        with holding(self.journal.locks, self.thread):
            paused = self.result()
            answers = self._answers(paused, decisions, {*shown})
            self._log_answers(paused, answers, decisions)
            if own := {question.id for question in paused.questions if is_graphs_own(question)}:
                values = values_for_interrupts(self.journal, self.thread, answers)
                answers = {key: answers[key] for key in answers.keys() - own} | values
            with with_context(decisions_logged_for=self.thread):
                return self._stream(agent, Command(resume=answers) if answers else None)

    def check_edits(self, paused: Result, decisions: Decisions) -> None:
        """Raise DecisionError if edited arguments, or an interrupt's answer, are not valid."""
        for question in paused.questions:
            decision = decisions.get(question.value["call_id"])
            if decision and decision["type"] in ("edit", "respond"):
                agent = agent_for(self.agent, self.journal, self.thread)
                tool = tools_by_name(agent).get(question.value["tool"])
                with with_context(user=self.journal.threads.user_of(self.thread)):
                    checked_decision(decision, question, tool)

    def fork(self, source: str, position: int | None, **edit: Any) -> None:
        self.first_task = read_result(self.journal, source).first_task
        fork(self.journal, lambda: self.agent, source, self.thread, position, **edit)

    def _log_answers(self, paused: Result, answers: dict[str, Any], decisions: Decisions) -> None:
        """The answers that are not among the person's `decisions` come from the settings."""
        person = Decider(login_name(), "command")
        flag = Decider(None, "--yes" if self.settings.yes else "--auto")
        log = []
        for question in (question for question in paused.questions if question.id in answers):
            decider = person if question.value["call_id"] in decisions else flag
            log.append(logged(self.thread, question, answers[question.id], decider))
        log_under_lock(self.journal.writer, self.thread, log)

    def _waiting_for(self) -> list[str]:
        return waiting_for(self._find_result())

    def _find_result(self) -> Result | None:
        return find_result(self.journal, self.thread, with_interrupts=True)

    def _answers(self, result: Result, decisions: Decisions, shown: set[str]) -> dict[str, Any]:
        """Check the decisions, add those that the settings give, and key them by interrupt id."""
        waiting = {question.value["call_id"]: question for question in result.questions}
        ours = (question for question in result.questions if not is_graphs_own(question))
        approvals = (question for question in ours if question.value["reason"] == "approval")
        answers = {q.id: {"type": "approve"} for q in approvals if self._approves(q.value)}
        for call_id, decision in decisions.items():
            if call_id not in waiting:
                listed = shorten(", ".join(waiting), 400)
                hint = f"Waiting: {listed}." if waiting else "Nothing is waiting."
                raise DecisionError(f"The call {call_id} is not waiting for a decision. {hint}")
            if is_graphs_own(waiting[call_id]) and not self.journal.threads.settings(self.thread):
                raise DecisionError(
                    "The command does not have the graph that asks this. Answer it in the program "
                    "or the server that started the thread."
                )
            reason = waiting[call_id].value["reason"]
            choices = waiting[call_id].value.get("choices") or CHOICES[reason]
            if decision["type"] not in choices:
                raise DecisionError(
                    f"The call {call_id} waits for {reason}, which takes one of: "
                    f"{', '.join(choices)}."
                )
            if waiting[call_id].id not in shown:  # Another process has resumed the thread.
                raise DecisionError(f"The call {call_id} has changed since it was shown.")
            answers[waiting[call_id].id] = decision
        return answers

    def _approves(self, question: dict[str, Any]) -> bool:
        if any(file["use"] == "overwrite" for file in question.get("files", ())):
            return False  # Only a person's own word overwrites a file.
        is_trusted = has_only_trusted_destinations(question["sources"])
        return self.settings.yes or (self.settings.auto and is_trusted)

    def _stream(self, agent: Graph, graph_input: Any) -> Result:
        if self.stores_settings:
            self.journal.threads.set_settings(self.thread, self.settings.for_thread())
        agent, graph_input = flow.run(with_uploads(agent, self.journal, self.thread, graph_input))
        events: Any = agent.stream(
            graph_input,
            self.config,
            context=self.context,
            stream_mode=["messages", "updates"],
            subgraphs=True,
        )
        try:
            with with_context(user=self.journal.threads.user_of(self.thread)), closing(events):
                for namespace, mode, event in events:
                    if mode == "updates":
                        for message in _new_messages(event):
                            self.on_message(message, "    " * len(namespace))
                    # Subagents may write at the same time, so their replies are only shown whole.
                    elif not namespace and isinstance(event[0], AIMessageChunk):
                        self.on_message(event[0], "")
        except ModelFailure as failure:
            result = replace(self.result(), error=str(failure), failure=failure)
        else:
            result = self.result()
        self.journal.threads.set_interrupts(self.thread, sum(map(is_graphs_own, result.questions)))
        return result


def _new_messages(updates_by_node: dict[str, Any]) -> list[BaseMessage]:
    if updates_by_node.get("__metadata__", {}).get("cached"):
        return []
    messages: list[BaseMessage] = []
    for updates in updates_by_node.values():
        for update in updates if isinstance(updates, list) else [updates]:
            messages += update.get("messages", ()) if isinstance(update, dict) else ()
    # After open calls were closed, the update holds the whole thread again.
    return messages[-1:] if messages and isinstance(messages[0], RemoveMessage) else messages

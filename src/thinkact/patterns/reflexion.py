"""The pattern `reflexion`."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from inspect import iscoroutinefunction

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.errors import GraphBubbleUp

from thinkact import flow
from thinkact.effects.declare import writing_names
from thinkact.effects.graph import Graph
from thinkact.effects.marks import note_of
from thinkact.effects.observations import error_text
from thinkact.errors import SetupError, ThinkactError
from thinkact.flow import Flow
from thinkact.patterns.parts import Parts, Pattern
from thinkact.patterns.turn import Progress, Role, Turn, calls_told, has_rejection, marked
from thinkact.patterns.wiring import TOOLS, wired

_ATTEMPT, _VERDICT, _LESSON = "Attempt", "Not accepted", "Lesson"
_JUDGE = "Judge that attempt. Does the answer follow from the results, and is all of the task done?"
_REFLECT = "In one or two sentences, say what went wrong and what to do differently next time."

log = logging.getLogger("thinkact")


@dataclass(frozen=True)
class Reflexion(Pattern):
    """Try, evaluate, write a lesson, and try again with the lessons (Shinn et al. 2023)."""

    name = "reflexion"
    check: Callable[[str, str], bool | str] | None = None
    """Gets the task and an answer. True accepts it, and a string says what is wrong."""
    tries: int = 3

    def build(self, parts: Parts) -> Graph:
        self._check_counts(1, "tries")
        if self.check is not None and (not callable(self.check) or iscoroutinefunction(self.check)):
            raise SetupError("check must be a plain function of the task and the answer.")
        roles: dict[str, Role] = {"try": _try, "evaluate": self._evaluate, "reflect": _reflect}
        edges = {
            "try": [TOOLS, "evaluate"],
            TOOLS: ["try"],
            "evaluate": ["reflect"],
            "reflect": ["try"],
        }
        return wired(self, parts, roles, edges, _next)

    def _evaluate(self, turn: Turn) -> Flow[AIMessage]:
        answer = turn.notes(_ATTEMPT)[-1].text
        # What a person has rejected is not to be tried in another way.
        if has_rejection(_latest_try(turn)):
            return turn.answer(answer)
        if self.check:
            verdict = yield from flow.offload(
                _checked, self.check, str(turn.task.text), str(answer)
            )
        else:
            forms = yield from turn.fill_in(
                turn.prompt(_told(turn), _JUDGE),
                "submit_verdict",
                "Say whether the attempt solved the task.",
                is_solved={"type": "boolean"},
            )
            verdict = bool(forms) and forms[0].get("is_solved") is True
        if verdict and not isinstance(verdict, str):
            return turn.answer(answer)
        if len(turn.notes(_ATTEMPT)) >= self.tries:
            return turn.stop("not_accepted", answer)
        return turn.note(_VERDICT, verdict or "The answer is wrong or incomplete.")


def _checked(check: Callable[[str, str], bool | str], task: str, answer: str) -> bool | str:
    """An answer that breaks the check would break it again at every resume."""
    try:
        return check(task, answer)
    except (GraphBubbleUp, ThinkactError):
        raise
    except Exception as error:
        why = f"The check failed on it. {error_text(error)}"
        log.warning("An answer was not accepted. %s", why)
        return why


def _next(progress: Progress) -> str:
    return {_ATTEMPT: "evaluate", _VERDICT: "reflect"}.get(
        note_of(progress.latest_note) or "", "try"
    )


def _try(turn: Turn) -> Flow[AIMessage]:
    so_far = turn.since(turn.latest_note)
    lessons = "".join(f"\n- {each.text}" for each in turn.notes(_LESSON))
    writers = [getattr(each, "name", "") for each in turn.request.tools if writing_names(each)]
    done = calls_told(
        [
            each
            for each in turn.work[: len(turn.work) - len(so_far)]
            if not isinstance(each, ToolMessage)
            or (each.name in writers and each.status != "error")
        ]
    )
    prompt = turn.prompt(
        lessons and f"Lessons from your earlier tries:{lessons}",
        done and f"Already done, and not to be done again:\n{done}",
    )
    reply = yield from turn.ask([*prompt, *so_far], with_tools=True)
    if reply.tool_calls:
        return marked(reply, round=len(turn.notes(_LESSON)) + 1)
    return turn.note(_ATTEMPT, reply.text)


def _reflect(turn: Turn) -> Flow[AIMessage]:
    verdict = f"It was not accepted. {turn.notes(_VERDICT)[-1].text}"
    reply = yield from turn.ask(turn.prompt(_told(turn), verdict, _REFLECT))
    return turn.note(_LESSON, reply.text)


def _latest_try(progress: Progress) -> list[BaseMessage]:
    return progress.since(next(reversed(progress.notes(_LESSON)), None))


def _told(progress: Progress) -> str:
    calls = calls_told(_latest_try(progress)) or "No tool was called."
    return f"An attempt at that task:\n{calls}\nIts answer: {progress.notes(_ATTEMPT)[-1].text}"

"""ALFWorld: a household task in a text game, played through one tool."""

import re
from collections import Counter
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any

from langchain_core.tools import BaseTool

from benchmarks.tasks.trial import Trial, split, tools_file
from thinkact import tool
from thinkact.evals.cases import Case
from thinkact.runs.result import Result

REPORTED = 6
_WON = "The task is done."


class Game:
    def __init__(self, path: str) -> None:
        self.path = path
        self._names: dict[str, str] = {}

    @cached_property
    def _started(self) -> tuple[Any, Any]:
        import textworld

        engine = textworld.start(self.path, textworld.EnvInfos(won=True, admissible_commands=True))
        state = engine.reset()
        # The game names a thing by its kind and its coordinates.
        kinds: Counter[str] = Counter()
        for raw in sorted(set(re.findall(r"\w+_bar_\w+", Path(self.path).read_text("utf-8")))):
            kind = raw.partition("_bar_")[0].lower() + "basin" * raw.lower().endswith("basin")
            kinds[kind] += 1
            self._names[raw.lower()] = f"{kind} {kinds[kind]}"
        return engine, state

    @property
    def opening(self) -> str:
        return self._plain(self._started[1].feedback).partition("=-")[2].strip()

    def play(self, command: str) -> str:
        engine, _ = self._started
        allowed = {self._plain(each): each for each in engine.state["admissible_commands"]}
        if not (raw := allowed.get(" ".join(command.lower().split()))):
            return "Nothing happens."
        state, _, _ = engine.step(raw)
        return self._plain(state.feedback) + f" {_WON}" * state["won"]

    def _plain(self, text: str) -> str:
        return re.sub(r"\w+_bar_\w+", lambda found: self._names[found[0].lower()], text)


def trials(data: Path, part: str) -> list[Trial]:
    paths = sorted((data / "alfworld").glob("*/*/*/game.tw-pddl"))
    return [
        Trial(
            Case(id=path.parent.name, task=Game(str(path)).opening),
            partial(_settings, path),
            _faults,
            # A game cannot be planned at the start, so it takes the paper's own protocol.
            {"max_steps": 30, "protocol": "text"},
        )
        for path in split(paths, REPORTED, part)
    ]


def _settings(path: Path, folder: Path) -> dict[str, Any]:
    return {"tools": tools_file(folder, make_tools, str(path)), "only": ["act"]}


def make_tools(path: str) -> list[BaseTool]:
    game = Game(path)

    @tool
    def act(command: Annotated[str, "One command."]) -> str:
        """Do one thing in the room: go to R, open R, close R, take O from R, put O in/on R,
        clean O with R, heat O with R, cool O with R, use O, inventory. R and O are a name with
        its number."""
        return game.play(command)

    return [act]


def _faults(result: Result) -> list[str]:
    is_won = any(_WON in str(each["result"]) for each in result.calls)
    return [] if is_won else [f"not done in {len(result.calls)} commands"]

"""Which solver runs on which set, and the record of each case, which lets a run be resumed."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from benchmarks.tasks import alfworld, bfcl, demo, documents, jobs, peers, spider
from benchmarks.tasks.trial import Trial, json_lines
from thinkact.evals.judging import judge
from thinkact.evals.running import BuiltAgent, ThreadLog
from thinkact.evals.scorers import Scorer
from thinkact.journal.saver import Journal
from thinkact.runs.result import Result, read_result
from thinkact.runs.settings import Settings

LIMITS = {"max_steps": 8, "reply_tokens": 256}
SAMPLE_CASES, SAMPLE_STEPS = 10, 6
"""What smolagents gets unless it is run in full, since its cases take minutes each on a CPU."""
_WRITES = ("send_email", "append_to_file")
_PAPERS = ("direct", "cot", "act")


@dataclass(frozen=True)
class TaskSet:
    title: str
    trials: Callable[[Path, str], list[Trial]]
    rivals: tuple[str, ...] = ()
    """Peers, thinkact's other patterns, and "code" for `--code`."""
    has_effects: bool = False


SETS = {
    "jobs": TaskSet("Jobs", jobs.trials, ("code", *peers.PEERS), has_effects=True),
    "demo": TaskSet("Demo", demo.trials, has_effects=True),
    **{
        f"bfcl-{kind}": TaskSet(f"BFCL {kind}", partial(bfcl.trials, kind))
        for kind in ("simple", "multiple", "parallel", "irrelevance")
    },
    "spider": TaskSet("Spider", spider.trials, (*peers.PEERS,)),
    "hotpotqa": TaskSet("HotpotQA", documents.hotpotqa, (*_PAPERS, *peers.PEERS)),
    "fever": TaskSet("FEVER", documents.fever, _PAPERS),
    "alfworld": TaskSet("ALFWorld", alfworld.trials),
}


@dataclass
class Run:
    path: Path
    """JSON Lines, one for each case that has run."""
    journal: Journal
    model: dict[str, Any]
    in_full: bool = False

    def records(self, name: str, solver: str, trials: list[Trial]) -> list[dict[str, Any]]:
        key = {"model": self.model["model"], "set": name, "solver": solver}
        if solver == "smolagents" and not self.in_full:
            # Evenly spaced, since the jobs are in the order of their kinds.
            sample = trials[:: max(1, len(trials) // SAMPLE_CASES)][:SAMPLE_CASES]
            trials = [replace(trial, limits={"max_steps": SAMPLE_STEPS}) for trial in sample]
        earlier = json_lines(self.path) if self.path.exists() else []
        done = {each["case"]: each for each in earlier if key.items() <= each.items()}
        # In order, so that the questions about one database share the engine's cache.
        for trial in sorted(trials, key=lambda each: each.case.id):
            if trial.case.id not in done:
                done[trial.case.id] = record = key | self._solve(solver, trial)
                with self.path.open("a", encoding="utf-8") as file:
                    file.write(json.dumps(record) + "\n")
        return [done[each.case.id] for each in trials]

    def _solve(self, solver: str, trial: Trial) -> dict[str, Any]:
        case = trial.case
        with TemporaryDirectory() as folder, patch("thinkact.middleware.model.date") as calendar:
            calendar.today.return_value = trial.today
            given = LIMITS | trial.limits | self.model | trial.prepare(Path(folder))
            settings = Settings(**given, yes=True)
            scorer = Scorer(settings, None)
            if solver in peers.PEERS:
                result = peers.solve(peers.PEERS[solver], case.task, settings)
            else:
                result = self._by_eval(solver, trial, scorer, Path(folder))
            faults = (
                trial.faults(result) if trial.faults else judge(case, result, scorer, _WRITES)[1]
            )
        usage = result.usage
        verdict = "; ".join(faults) or "solved"
        print(f"{solver} {case.id}, {usage.seconds:.0f} s: {verdict!r}", file=sys.stderr)
        return {
            "case": case.id,
            "solved": not faults,
            "wrong_effects": sum(each.startswith("nobody asked") for each in faults),
            "auto_would_ask": jobs.would_wait(result) if result.messages else None,
            "model_calls": usage.model_calls,
            "tokens": usage.input_tokens + usage.output_tokens,
            "seconds": round(usage.seconds, 1),
            "thread": result.thread,
            "error": result.error,
        }

    def _by_eval(self, pattern: str, trial: Trial, scorer: Scorer, folder: Path) -> Result:
        changes = {"code": True} if pattern == "code" else {"pattern": pattern}
        settings = scorer.settings.model_copy(update=changes)
        variant = BuiltAgent(settings, self.journal, real_writes=True)
        [outcome] = variant.outcomes([trial.case], scorer, ThreadLog(folder / "threads.jsonl"))
        return read_result(self.journal, outcome.thread)

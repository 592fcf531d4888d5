"""Taking samples round by round. The subjects take turns, since the machine's speed drifts."""

import multiprocessing
import operator
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Samples = list[float]
"""One for each round."""


@dataclass(frozen=True)
class Subject:
    """What is timed: `function(url, folder, *arguments)`, in the process of this name."""

    process: str
    function: Callable[..., float]
    arguments: tuple[Any, ...]


@dataclass
class Bench:
    url: str
    """Of the scripted server."""
    folder: Path
    rounds: int
    cleanup: ExitStack
    _processes: dict[str, ProcessPoolExecutor] = field(default_factory=dict)
    _samples: dict[Subject, Samples] = field(default_factory=dict)

    def compare(self, *subjects: Subject) -> list[Samples]:
        """Each subject's samples. They are taken anew unless all of them are known."""
        if not self._samples.keys() >= set(subjects):
            rounds = [[self.sample(subject) for subject in subjects] for _ in range(self.rounds)]
            self._samples.update(zip(subjects, map(list, zip(*rounds, strict=True)), strict=True))
        return [self._samples[subject] for subject in subjects]

    def sample(self, subject: Subject) -> float:
        if subject.process not in self._processes:
            pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self._processes[subject.process] = self.cleanup.enter_context(pool)
        process, function = self._processes[subject.process], subject.function
        sample = process.submit(function, self.url, self.folder, *subject.arguments).result()
        print(f"{function.__name__}{subject.arguments}: {sample:.1f}", file=sys.stderr)
        return sample


def ratio(samples: Samples, baseline: Samples) -> float:
    return statistics.median(map(operator.truediv, samples, baseline))

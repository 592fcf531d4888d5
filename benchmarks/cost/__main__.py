"""Print the CPU time of a step. The agents take turns, each in a process of its own."""

import argparse
import multiprocessing
import os
import statistics
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.cost import job
from benchmarks.cost.agents import AGENTS
from benchmarks.cost.measuring import milliseconds

_BASELINE = "langchain"


def table(samples: dict[str, dict[int, list[float]]]) -> str:
    sizes = list(next(iter(samples.values())))
    lines = [f"| Agent | {' | '.join(f'{n:,} steps' for n in sizes)} |", "|---" * (len(sizes) + 1)]
    lines[1] += "|"
    for name, by_size in samples.items():
        cells = []
        for steps, taken in by_size.items():
            cells.append(f"{statistics.median(taken):.1f}")
            if name != _BASELINE and _BASELINE in samples:
                # Round by round, since the machine's speed drifts.
                ratios = map(float.__truediv__, taken, samples[_BASELINE][steps])
                cells[-1] += f" ({statistics.median(ratios):.2f}×)"
        lines.append(f"| {AGENTS[name][0]} | {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cost", description=__doc__)
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
    parser.add_argument("--steps", nargs="+", type=int, default=[10, 100, 300])
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    os.environ["LANGSMITH_TRACING"] = "false"
    samples: dict[str, dict[int, list[float]]] = {each: defaultdict(list) for each in given.agents}
    with job.scripted_server() as url, TemporaryDirectory() as folder, ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        processes = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in samples}
        for _ in range(given.rounds):
            for steps in given.steps:
                for name, process in processes.items():
                    taken = process.submit(milliseconds, name, url, Path(folder), steps).result()
                    samples[name][steps].append(taken)
                    print(f"{name}, {steps} steps: {taken:.1f} ms", file=sys.stderr)
    print(table(samples))


if __name__ == "__main__":
    main()

"""Print the CPU time of a step beside that of other agents, and the table of targets."""

import argparse
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.cost import job
from benchmarks.cost.agents import AGENTS
from benchmarks.cost.bench import Bench, ratio
from benchmarks.cost.rows import ROWS, run_of

_BASELINE = "langchain"


def markdown(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def peers_table(bench: Bench, agents: list[str], sizes: list[int]) -> str:
    rows = {name: [AGENTS[name][0]] for name in agents}
    for steps in sizes:
        taken = bench.compare(*(run_of(name, steps) for name in agents))
        samples = dict(zip(agents, taken, strict=True))
        for name, row in rows.items():
            row.append(f"{median(samples[name]):.1f}")
            if name != _BASELINE and _BASELINE in samples:
                row[-1] += f" ({ratio(samples[name], samples[_BASELINE]):.2f}×)"
    return markdown(["Agent", *(f"{steps:,} steps" for steps in sizes)], list(rows.values()))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cost", description=__doc__)
    parser.add_argument("--agents", nargs="*", choices=AGENTS, default=list(AGENTS))
    parser.add_argument("--steps", nargs="+", type=int, default=[10, 100, 300])
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=list(ROWS))
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    os.environ["LANGSMITH_TRACING"] = "false"
    with job.scripted_server() as url, TemporaryDirectory() as folder, ExitStack() as cleanup:
        bench = Bench(url, Path(folder), given.rounds, cleanup)
        if given.agents:
            print(peers_table(bench, given.agents, given.steps))
        if given.rows:
            found = [ROWS[name](bench) for name in given.rows]
            rows = [row for one in found for row in (one if isinstance(one, list) else [one])]
            print(markdown(["Measure", "Measured", "Target"], rows))


if __name__ == "__main__":
    main()

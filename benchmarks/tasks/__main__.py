"""Run the public tasks and print the table. A run that was broken off goes on where it stopped."""

import argparse
import sys
from pathlib import Path

from benchmarks.tasks.report import plot, rows_of, table
from benchmarks.tasks.running import SETS, Run
from benchmarks.tasks.trial import PARTS
from thinkact import open_journal
from thinkact.errors import ThinkactError
from thinkact.home import home
from thinkact.models.local.weights import DEFAULT_REPO

MODEL = f"local:{DEFAULT_REPO}"


def main() -> None:
    solvers = list(dict.fromkeys(["react", *(name for s in SETS.values() for name in s.rivals)]))
    usual = [each for each in solvers if each not in ("act", "code")]
    parser = argparse.ArgumentParser("python -m benchmarks.tasks", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the public sets")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--base-url")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--solvers", nargs="+", choices=solvers, default=usual)
    parser.add_argument("--in-full", action="store_true", help="run smolagents like the rest")
    parser.add_argument("--part", choices=PARTS, default="report")
    parser.add_argument("--most", type=int, help="run only so many cases of each set")
    parser.add_argument("--results", type=Path, default=home() / "benchmarks/tasks.jsonl")
    parser.add_argument("--plot", type=Path, help="write a PNG or SVG here")
    given = parser.parse_args()
    try:
        chosen = {name: SETS[name].trials(given.data.absolute(), given.part) for name in given.sets}
    except FileNotFoundError as error:
        sys.exit(f"There is no {error.filename}. docs/benchmarks.md says what --data holds.")
    given.results.parent.mkdir(parents=True, exist_ok=True)
    with open_journal(str(home() / "journal.db")) as journal:
        model = {"model": given.model, "base_url": given.base_url}
        run = Run(given.results, journal, model, given.in_full)
        rows = rows_of(
            record
            for name, trials in chosen.items()
            for solver in ("react", *SETS[name].rivals)
            if solver in given.solvers
            for record in run.records(name, solver, trials[: given.most])
        )
    print(table(rows))
    if given.plot:
        plot(rows, given.plot)


if __name__ == "__main__":
    try:
        main()
    except ThinkactError as error:
        sys.exit(str(error))

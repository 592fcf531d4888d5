"""The journal's size and load time, beside LangGraph's SqliteSaver.

    python -m benchmarks.journal [STEPS ...]

A step is one call by a scripted model and one result of 1 KB that does not compress well.
"""

import base64
import random
import sys
import tempfile
import time
from pathlib import Path

import psycopg
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.support.postgres import Postgres
from thinkact import Limits, create_agent, open_journal, tool
from thinkact.testing import ScriptedModel, call

THREAD = {"configurable": {"thread_id": "benchmark", "checkpoint_ns": ""}}
ROUNDS = 30


@tool(effect="read")
def read_page(number: int) -> str:
    """Read a page."""
    return base64.b64encode(random.Random(number).randbytes(768)).decode()


def run(path: Path | str, steps: int) -> None:
    model = ScriptedModel([*(call("read_page", number=n) for n in range(steps)), "Done."])
    limits = Limits(model_calls=None, context_tokens=10**9)
    with open_journal(path) as journal:
        agent = create_agent(model, [read_page], checkpointer=journal, limits=limits)
        state = agent.invoke({"messages": [("user", "Read every page.")]}, THREAD)
    assert len(state["messages"]) == 2 * steps + 2


def load_milliseconds(path: Path) -> list[float]:
    """The least CPU time that the journal, and then SqliteSaver, took to load the latest state."""
    with (
        open_journal(path) as journal,
        SqliteSaver.from_conn_string(str(path.with_name("theirs.db"))) as theirs,
    ):
        # It gets the latest checkpoint only, since 1,000 steps would take it some 2 GB.
        latest = journal.get_tuple(THREAD)
        theirs.put(THREAD, latest.checkpoint, latest.metadata, {})
        rounds = [[cpu_seconds(saver) for saver in (journal, theirs)] for _ in range(ROUNDS)]
    return [1000 * min(times) for times in zip(*rounds, strict=True)]


def cpu_seconds(saver) -> float:
    start = time.process_time()
    saver.get_tuple(THREAD)
    return time.process_time() - start


def postgres_megabytes(steps: int) -> float:
    """With the indexes, and with no manual VACUUM."""
    with Postgres() as postgres:
        run(url := postgres.new_database(), steps)
        with psycopg.connect(url) as connection:
            query = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
            return float(connection.execute(query).fetchone()[0]) / 1e6


def main() -> None:
    print("| Steps | Journal, MB | Load, ms | Load with SqliteSaver, ms |\n|---|---|---|---|")
    for steps in map(int, sys.argv[1:] or [1, 3, 10, 30, 300, 1000]):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "journal.db"
            run(path, steps)
            size = sum(each.stat().st_size for each in Path(folder).rglob("*") if each.is_file())
            ours, theirs = load_milliseconds(path)
        print(f"| {steps:,} | {size / 1e6:.2f} | {ours:.2f} | {theirs:.2f} |", flush=True)
    print(f"300 steps on Postgres: {postgres_megabytes(300):.2f} MB")


if __name__ == "__main__":
    main()

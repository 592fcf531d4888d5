"""How long a command takes from start to exit, beside importing LangChain's agent.

python -m benchmarks.startup
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.cost import agents, job
from thinkact import open_journal

ROUNDS = 7


def seconds(arguments: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with job.scripted_server() as url, tempfile.TemporaryDirectory() as folder:
        os.environ["THINKACT_HOME"] = folder
        agent = agents.thinkact(url, Path(folder))
        for _ in range(50):
            agent(job.task(5))
        with open_journal(Path(folder) / "journal.db") as journal:
            thread = journal.listing.recent(1)[0].name
        importing = "from langchain.agents import create_agent"
        commands = {
            importing: ["-c", importing],
            "thinkact --help": ["-m", "thinkact", "--help"],
            "thinkact threads": ["-m", "thinkact", "threads"],
            "thinkact trace THREAD": ["-m", "thinkact", "trace", thread],
        }
        rounds = [list(map(seconds, commands.values())) for _ in range(ROUNDS)]
    medians = [statistics.median(each) for each in zip(*rounds, strict=True)]
    print("| Command | Seconds | Against the import |\n|---|---|---|")
    for name, median in zip(commands, medians, strict=True):
        print(f"| `{name}` | {median:.2f} | {median / medians[0]:.2f}× |")


if __name__ == "__main__":
    main()

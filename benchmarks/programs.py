"""What a program saves in tokens and approvals, and what each of its calls costs.

    python -m benchmarks.programs [CALLS ...]

The model is scripted, and the journal is a SQLite file in the current folder, since the temporary
one may be in memory. Tokens are thinkact's estimate, with the tools' schemas. In the timings the
tools do nothing, so all of the time is ours: that of the whole run, over the number of calls.
"""

import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.types import Command

from thinkact import Limits, create_agent, flow, open_journal, tool
from thinkact.invocation import Invocation
from thinkact.metadata import USAGE
from thinkact.models.tokens import prompt_tokens
from thinkact.testing import ScriptedModel, call
from thinkact.tool_calls.program_tools import fit_programs
from thinkact.tools import code_tool, email_tool, sql_tools
from thinkact.tools.code.sandbox import Sandbox

MAILS = 200
ROWS_SHOWN = 50
"""By one result of `run_sql`, to a model."""
THREAD = {"configurable": {"thread_id": "benchmark"}}
QUERY = "SELECT name, email, owes FROM clients ORDER BY id"
BODY = "Dear {name}, our books show that you owe {owes}. Please pay by the end of the month."
LOOP = f"for row in run_sql(query={QUERY!r}):\n    "
REMIND = LOOP + f"send_email(to=row['email'], subject='Reminder', body={BODY!r}.format(**row))"
LOOK_UP = LOOP + "look_up(email=row['email'])"
TIMED = {
    "Reads": (LOOK_UP, None),
    "Writes, no approval": (REMIND, None),
    'Writes, `approve="auto"`': (REMIND, "auto"),
    "Writes, asked and then sent": (REMIND, ["send_email"]),
}


def client(number: int) -> dict:
    owes = round(10 + number * 7.31, 2)
    return {"name": f"Client {number}", "email": f"client{number}@example.com", "owes": owes}


@contextmanager
def shop(clients: int) -> Iterator[Path]:
    """A new folder, with a database of so many clients."""
    with tempfile.TemporaryDirectory(dir=".") as name:
        with closing(sqlite3.connect(Path(name, "shop.db"))) as database, database:
            columns = "id INTEGER PRIMARY KEY, name TEXT, email TEXT, owes REAL"
            database.execute(f"CREATE TABLE clients ({columns})")
            insert = "INSERT INTO clients VALUES (NULL, :name, :email, :owes)"
            database.executemany(insert, map(client, range(clients)))
        yield Path(name)


@contextmanager
def agent_in(folder: Path, steps: list, tools: list, approve) -> Iterator:
    limits = Limits(model_calls=None, context_tokens=10**9)
    with (
        open_journal(folder / "journal.db") as journal,
        ScriptedModel([*steps, "The reminders are sent."]) as model,
    ):
        yield create_agent(model, tools, checkpointer=journal, approve=approve, limits=limits)


def run_approving(agent) -> tuple[list, int]:
    """The thread's messages, and how often the run paused."""
    state, pauses = agent.invoke({"messages": "Remind each client who owes us."}, THREAD), 0
    while questions := state.get("__interrupt__"):
        approvals = {question.id: {"type": "approve"} for question in questions}
        state, pauses = agent.invoke(Command(resume=approvals), THREAD), pauses + 1
    return state["messages"], pauses


def ways_to_mail() -> dict[str, list]:
    """The model's steps. It makes no mistake, writes no thought, and reads no row early."""
    queries = [
        call("run_sql", query=f"{QUERY} LIMIT {ROWS_SHOWN} OFFSET {start}")
        for start in range(0, MAILS, ROWS_SHOWN)
    ]
    mails = [
        call("send_email", to=row["email"], subject="Reminder", body=BODY.format(**row))
        for row in map(client, range(MAILS))
    ]
    in_turn = []
    for page, query in enumerate(queries):
        in_turn += [query, *mails[page * ROWS_SHOWN : (page + 1) * ROWS_SHOWN]]
    return {
        "A program": [call("run_python", code=REMIND)],
        "One call a step": in_turn,
        "All calls in one step": [queries, mails],
    }


def count_tokens(steps: list, has_code: bool) -> tuple[int, int, int, int]:
    """Model calls, approvals, tokens, and tokens if a cache made every repeated one free."""
    with shop(MAILS) as folder:
        tools = [*sql_tools(folder / "shop.db"), email_tool(outbox=folder / "mail")]
        tools += [code_tool(tools)] if has_code else []  # As `--code` does.
        with agent_in(folder, steps, tools, ["send_email"]) as agent:
            messages, pauses = run_approving(agent)
        assert len(list(folder.glob("mail/*.eml"))) == MAILS
    *_, before, total = (usage for message in messages if (usage := USAGE.get(message)))
    last_prompt = total["input_tokens"] - before["input_tokens"]
    last_reply = total["output_tokens"] - before["output_tokens"]
    # A scripted model's usage leaves out the schemas, which every request holds.
    schemas = prompt_tokens([], map(convert_to_openai_tool, fit_programs(tools)))
    calls = total["model_calls"]
    tokens = total["input_tokens"] + total["output_tokens"] + calls * schemas
    return calls, pauses, tokens, schemas + last_prompt + last_reply


def print_tokens() -> None:
    print(f"| {MAILS} mails | Model calls | Approvals | Tokens | Program's share ", end="")
    print("| Tokens, each counted once | Program's share |\n|---|---|---|---|---|---|---|")
    program = None
    for name, steps in ways_to_mail().items():
        calls, pauses, *tokens = count_tokens(steps, has_code=program is None)
        program = program or tokens
        shares = (f"{n:,} | {own / n:.2%}" for n, own in zip(tokens, program, strict=True))
        print(f"| {name} | {calls} | {pauses} | {' | '.join(shares)} |", flush=True)


def call_milliseconds(code: str, approve, calls: int) -> tuple[float, float]:
    """For each call: on the clock, and of this process's CPU."""
    made = []

    @tool(effect="read")
    def look_up(email: str) -> str:
        """Look up a client."""
        made.append(email)
        return f"{email} is active."

    def send(to: str, subject: str, body: str, cc: str = "") -> tuple[str, dict]:
        made.append(to)
        return f"Sent to {to}.", {"kind": "thinkact.mail", "sent_to": [to], "refused": {}}

    with shop(calls) as folder:
        send_email = email_tool(outbox=folder / "mail").model_copy(update={"func": send})
        tools = [code_tool([*sql_tools(folder / "shop.db"), look_up, send_email])]
        with agent_in(folder, [call("run_python", code=code)], tools, approve) as agent:
            wall, cpu = time.perf_counter(), time.process_time()
            _, pauses = run_approving(agent)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    assert (len(made), pauses) == (calls, int(isinstance(approve, list)))
    return 1000 * wall / calls, 1000 * cpu / calls


def print_call_costs(sizes: list[int]) -> None:
    print(f"| ms for each call (CPU) | {' | '.join(f'{size:,} calls' for size in sizes)} |")
    print("|---" * (len(sizes) + 1) + "|")
    for name, (code, approve) in TIMED.items():
        call_milliseconds(code, approve, 3)  # Imports and caches.
        cells = ("{:.1f} ({:.1f})".format(*call_milliseconds(code, approve, n)) for n in sizes)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def start_milliseconds() -> float:
    """From no process to the value of a one-line program, and the process's end."""
    began = time.perf_counter()
    with closing(Sandbox([], Invocation.on(None, None))) as sandbox:
        end = flow.run(sandbox.start("1 + 1", datetime.now().astimezone(), "seed"))
    assert end.value == "2"
    return 1000 * (time.perf_counter() - began)


def main() -> None:
    first, *later = (start_milliseconds() for _ in range(21))
    print("| Sandbox start, ms | First | Median of the next 20 | Slowest |\n|---|---|---|---|")
    print(f"| | {first:.0f} | {statistics.median(later):.0f} | {max(later):.0f} |\n")
    print_tokens()
    print()
    print_call_costs(list(map(int, sys.argv[1:])) or [200, 1000, 5000])


if __name__ == "__main__":
    main()

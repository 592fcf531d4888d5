"""How long `save_table` takes to write a large CSV, against DuckDB's own COPY, and in how much
memory it writes a workbook.

python benchmarks/exports.py [CSV_ROWS [XLSX_ROWS]]
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

import duckdb
import psutil
from data_files import ROWS
from langchain_core.tools import BaseTool

from thinkact.tools import sql_tools

RUNS = 7


def write_tables(folder: Path, rows: int) -> None:
    """The same rows twice: for thinkact to load, and in a database for DuckDB alone."""
    with duckdb.connect(folder / "own.duckdb") as duck:
        duck.execute("SET enable_progress_bar = false")
        duck.execute(f"CREATE TABLE t AS {ROWS.format(rows=rows)}; COPY t TO '{folder}/t.parquet'")


def processes() -> list[psutil.Process]:
    """This one and its workers."""
    children = psutil.Process().children()
    return [psutil.Process(), *(child for child in children if "serve()" in str(child.cmdline()))]


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock, and of the processor."""

    def used() -> float:
        return sum(sum(process.cpu_times()[:4]) for process in processes())

    before, started = used(), time.perf_counter()
    work()
    return time.perf_counter() - started, used() - before


def compare_csv(save_table: BaseTool, folder: Path) -> None:
    def own_copy() -> None:
        with duckdb.connect(folder / "own.duckdb", read_only=True) as duck:
            duck.execute(f"SET enable_progress_bar = false; COPY t TO '{folder}/own.csv'")

    def save() -> None:
        save_table.invoke({"query": "SELECT * FROM t", "filepath": "saved.csv"})

    runs = []
    for _ in range(RUNS):
        runs.append((*timed(own_copy), *timed(save)))
        for name in ("own.csv", "saved.csv"):
            (folder / name).unlink()
    own, own_cpu, ours, our_cpu = map(statistics.median, zip(*runs, strict=True))
    print(f"csv   duckdb   {own:6.2f} s, CPU {own_cpu:5.2f} s")
    print(f"csv   thinkact {ours:6.2f} s, CPU {our_cpu:5.2f} s")
    print(f"csv   ratio    {ours / own:6.2f}        {our_cpu / own_cpu:5.2f}")


def measure_workbook(save_table: BaseTool, rows: int) -> None:
    peaks, started = [0.0, 0.0, 0.0], time.perf_counter()
    with ThreadPoolExecutor() as pool:
        arguments = {"query": f"SELECT * FROM t LIMIT {rows}", "filepath": "saved.xlsx"}
        saving = pool.submit(save_table.invoke, arguments)
        while not saving.done():
            with suppress(psutil.Error):  # A worker has just ended.
                caller, *workers = (process.memory_info().rss / 1e6 for process in processes())
                peaks = list(map(max, peaks, (caller, sum(workers), caller + sum(workers))))
            time.sleep(0.05)
    saving.result()  # Raises its error, if it failed.
    print(f"xlsx  {rows:,} rows in {time.perf_counter() - started:.1f} s")
    print("xlsx  peak MB: caller {:.0f}, worker {:.0f}, together {:.0f}".format(*peaks))


def main(csv_rows: int = 1_000_000, xlsx_rows: int = 500_000) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with ProcessPoolExecutor(1, get_context("spawn")) as elsewhere:
            elsewhere.submit(write_tables, folder, max(csv_rows, xlsx_rows)).result()
        _, save_table, _ = sql_tools(folder / "t.parquet", workdir=folder)
        measure_workbook(save_table, xlsx_rows)  # First, before DuckDB's COPY takes memory here.
        compare_csv(save_table, folder)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

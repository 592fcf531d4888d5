"""How long a large CSV takes to be ready, against DuckDB's own reader.

python benchmarks/data_files.py [ROWS]
"""

import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import duckdb

ROWS = """
SELECT i AS id, 'customer ' || hash(i) % 50000 AS customer,
    ['Oslo', 'Lima', 'Perth', 'Pune'][1 + i % 4] AS city,
    lpad((hash(i) % 99999)::TEXT, 5, '0') AS zip, (hash(i) % 1000000) / 100 AS amount,
    i % 17 AS quantity, DATE '2020-01-01' + (i % 1500)::INT AS ordered, i % 3 = 0 AS paid
FROM range({rows}) AS t(i)"""
AS_IN_RUSSIA = """
SELECT * REPLACE (replace(amount::TEXT, '.', ',') AS amount,
    strftime(ordered, '%d.%m.%Y') AS ordered, ['Омск', 'Тула'][1 + id % 2] AS city)
FROM ({rows})"""


def write(path: Path, query: str, separator: str) -> None:
    duckdb.execute("SET enable_progress_bar = false")
    duckdb.execute(f"COPY ({query}) TO '{path}' (DELIMITER '{separator}')")


def measure(reader: str, path: Path) -> float:
    import thinkact.tools.sql.duckdb_source  # noqa: F401  Imports are not part of the time.
    from thinkact.tools import sql_tools

    duckdb.execute("SET enable_progress_bar = false")
    started = time.perf_counter()
    if reader == "duckdb":
        duckdb.execute(f"CREATE TABLE t AS FROM read_csv('{path}'); SELECT count(*) FROM t")
    else:
        sql_tools(path)[0].invoke("SELECT count(*) FROM t")
    return time.perf_counter() - started


def main(rows: int) -> None:
    plain = ROWS.format(rows=rows)
    files = {"plain": (plain, ","), "Russian": (AS_IN_RUSSIA.format(rows=plain), ";")}
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        path = Path(folder) / "t.csv"
        for name, (query, separator) in files.items():
            fresh.submit(write, path, query, separator).result()
            for reader in ("duckdb", "thinkact"):
                runs = [fresh.submit(measure, reader, path).result() for _ in range(3)]
                print(f"{name:8} {reader:9} {statistics.median(runs):6.2f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)

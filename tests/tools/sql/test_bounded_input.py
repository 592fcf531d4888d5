"""A small file or query that unfolds into gigabytes is refused, and the next one still works."""

import tempfile

import pytest
from langchain_core.tools import ToolException

from tests.tools.sql import oversized
from thinkact import SetupError
from thinkact.tools import sql_tools


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setenv("THINKACT_DATA_MB", "300")


@pytest.mark.parametrize(
    "write", [oversized.sparse_xlsx, oversized.repeated_string_xlsx, oversized.repeated_cells_ods]
)
def test_a_workbook_that_unfolds_is_refused_with_the_limit_and_a_fix(
    write, tmp_path, files_shop, low_limit, monkeypatch
):
    with pytest.raises(SetupError, match=r"(limit of 300 MB|over [\d,]+ cells).*save it as CSV"):
        sql_tools(write(tmp_path))
    monkeypatch.delenv("THINKACT_DATA_MB")  # Under the low limit, each call starts a new worker.
    assert "Alder" in sql_tools(*files_shop)[0].invoke("SELECT name FROM customers")


def test_overlapping_merged_ranges_are_read(tmp_path, low_limit):
    [run_sql] = sql_tools(oversized.merged_xlsx(tmp_path))
    assert "tea" in run_sql.invoke("SELECT DISTINCT name FROM t")


def test_a_query_with_huge_cells_gives_a_cut_result_or_names_the_limit(sqlite_shop, low_limit):
    [run_sql] = sql_tools(*sqlite_shop)
    rows = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500)"
    assert len(run_sql.invoke(f"{rows} SELECT hex(zeroblob(5000000)) FROM n")) < 5000
    wide = ", ".join(f"hex(zeroblob(20000000 + {number}))" for number in range(40))
    with pytest.raises(ToolException, match="limit of 300 MB"):
        run_sql.invoke(f"SELECT {wide}")
    assert "Alder" in run_sql.invoke("SELECT name FROM customers")


def test_a_limit_that_is_no_number_is_named(files_shop, monkeypatch):
    monkeypatch.setenv("THINKACT_DATA_MB", "1GB")
    with pytest.raises(SetupError, match="THINKACT_DATA_MB is a whole number"):
        sql_tools(*files_shop)


def test_tables_are_read_again_if_the_temporary_folder_is_cleared(
    files_shop, tmp_path, monkeypatch
):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    [run_sql] = sql_tools(files_shop[0])
    [stored] = scratch.glob("*/*")
    stored.unlink()
    assert "Alder" in run_sql.invoke("SELECT name FROM customers")

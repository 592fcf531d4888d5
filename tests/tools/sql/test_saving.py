import csv
import hashlib
import sqlite3
import sys
from contextlib import closing
from xml.etree import ElementTree

import pytest
from langchain_core.tools import ToolException
from langgraph.types import Command
from python_calamine import CalamineWorkbook

from tests.support.modes import on, says
from tests.tools.calls import artifact_of
from thinkact import create_agent, open_journal
from thinkact.runs.build import build_tools
from thinkact.runs.settings import Settings
from thinkact.testing import ScriptedModel, call
from thinkact.tool_calls.declaration import language_of
from thinkact.tools import sql_tools

BY_CITY = "SELECT city, sum(amount) FROM sales GROUP BY 1"


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "shop.db"
    rows = [(f"{n:05}", ["Oslo", "O'Fallon"][n % 2], n) for n in range(10_001)]
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE sales (code TEXT, city TEXT, amount INTEGER)")
        connection.executemany("INSERT INTO sales VALUES (?, ?, ?)", rows)
    return path


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def tools(database, out):
    return {tool.name: tool for tool in sql_tools(database, workdir=out)}


def test_the_whole_result_is_saved_and_described(tools, out):
    saved = artifact_of(tools["save_table"], query="SELECT * FROM sales", filepath="q1/All.XLSX")
    data = (out / "q1" / "All.XLSX").read_bytes()
    assert saved == {
        "kind": "thinkact.saved",
        "content": "table",
        "path": "q1/All.XLSX",
        "rows": 10_001,
        "bytes": len(data),
        "sha256": hashlib.sha256(data).hexdigest(),
        "notes": [],
    }
    with (out / saved["path"]).open("rb") as file:
        rows = CalamineWorkbook.from_filelike(file).get_sheet_by_index(0).to_python()
    assert (len(rows), rows[2]) == (10_002, ["00001", "O'Fallon", 1])


def test_a_chart_is_saved_with_its_notes(tools, out):
    query = f"{BY_CITY} UNION ALL SELECT 'Rome', NULL"
    text = tools["save_chart"].invoke({"query": query, "kind": "bar", "filepath": "a.svg"})
    assert text == (
        "Saved a bar chart of 3 rows to a.svg: Total amount by city.\nNot drawn: 1 missing value."
    )
    assert ElementTree.parse(out / "a.svg").getroot().tag.endswith("svg")
    assert "25,005,000" in (out / "a.svg").read_text()


@pytest.mark.parametrize(
    ("name", "query", "filepath", "message"),
    [
        ("save_table", BY_CITY, "a.xls", r"saved as \.xlsx or \.csv"),
        ("save_chart", BY_CITY, "a.csv", r"saved as \.png or \.svg"),
        ("save_table", BY_CITY, "../a.csv", "outside the working folder"),
        ("save_table", "SELECT amuont FROM sales", "a.csv", "amount"),
        ("save_table", "DELETE FROM sales", "a.csv", "only reads"),
        ("save_table", "SELECT * FROM sales WHERE 0", "a.csv", "no rows"),
        ("save_table", "SELECT count(*) FROM sales WHERE city = 'oslo'", "a.csv", "'Oslo'"),
        ("save_table", "SELECT printf('%40000d', 1)", "a.xlsx", r"Save it as \.csv"),
        ("save_chart", "SELECT code, amount FROM sales", "a.png", "at most 10,000 rows"),
        ("save_chart", "SELECT city, amount FROM sales LIMIT 9", "a.png", "GROUP BY"),
    ],
)
def test_a_failure_says_why_and_leaves_no_file(tools, out, name, query, filepath, message):
    with pytest.raises(ToolException, match=message):
        tools[name].invoke({"query": query, "kind": "line", "filepath": filepath})
    assert list(out.iterdir()) == []


def test_without_matplotlib_only_charts_fail(tools, out, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ToolException, match=r"pip install 'thinkact\[charts\]'"):
        tools["save_chart"].invoke({"query": BY_CITY, "kind": "bar", "filepath": "a.png"})
    text = tools["save_table"].invoke({"query": BY_CITY, "filepath": "a.csv"})
    assert text == "Saved 2 rows to a.csv. Columns: city, sum(amount)."


@pytest.mark.parametrize(
    ("query", "content"),
    [("SELECT 1 AS n", ["n", "1"]), ("SELECT nothing_here FROM sales", ["old"])],
)
def test_an_approved_overwrite_happens_only_if_the_save_succeeds(tools, out, query, content):
    (out / "a.csv").write_text("old")
    model = ScriptedModel([call("save_table", query=query, filepath="a.csv"), "Done."])
    with open_journal(out.parent / "journal.db") as journal:
        agent = create_agent(model, [*tools.values()], checkpointer=journal, approve=["save_table"])
        [pause] = agent.invoke(says("Save it."), on("t"))["__interrupt__"]
        assert [file["use"] for file in pause.value["files"]] == ["overwrite"]
        agent.invoke(Command(resume={pause.id: {"type": "approve"}}), on("t"))
    assert [path.read_text("utf-8-sig").split() for path in out.iterdir()] == [content]


@pytest.mark.parametrize("source", ["out/sales.csv", "out", "links"])
def test_a_source_is_never_replaced(out, source):
    out.mkdir()
    (out / "sales.csv").write_text("city,amount\nOslo,1\n")
    (out.parent / "links").mkdir()
    (out.parent / "links" / "sales.csv").symlink_to(out / "sales.csv")
    _, save_table, _ = sql_tools(out.parent / source, workdir=out)
    with pytest.raises(ToolException, match="is the user's data"):
        save_table.invoke({"query": BY_CITY, "filepath": "./sales.csv"})
    text = save_table.invoke({"query": BY_CITY, "filepath": "report.csv"})
    assert ("in the data folder" in text) == (source == "out")


def test_the_tools_need_a_workdir_and_only_run_sql_is_the_sql_tool(database, out):
    assert [tool.name for tool in sql_tools(database)] == ["run_sql"]
    settings = {"data": [str(database)], "workdir": str(out)}
    offered = build_tools(Settings(**settings))
    assert [tool.name for tool in offered if language_of(tool) == "sql"] == ["run_sql"]
    kept = build_tools(Settings(**settings, only=["save_chart,run_sql"]))
    assert [tool.name for tool in kept] == ["run_sql", "save_chart"]


def test_rewoo_puts_a_result_into_the_query_as_a_value(tools, out):
    saving = {"query": "SELECT DISTINCT city FROM sales WHERE city = '#E1'", "filepath": "#E1.csv"}
    steps = [
        {"id": "#E1", "tool": "run_sql", "arguments": {"query": "SELECT min(city) FROM sales"}},
        {"id": "#E2", "tool": "save_table", "arguments": saving},
    ]
    model = ScriptedModel([call("submit_plan", steps=steps), "Done."])
    create_agent(model, [*tools.values()], pattern="rewoo").invoke(says("Save it."))
    with (out / "O'Fallon.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file)) == [["city"], ["O'Fallon"]]

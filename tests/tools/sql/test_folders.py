"""Files come and go in a data folder, and those of one shape are one table."""

import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from langchain_core.tools import ToolException
from openpyxl import Workbook

from tests.support.modes import ainvoke, invoke, says
from tests.support.provider import Provider
from thinkact import SetupError, create_agent, tool
from thinkact.models.loading import load_model
from thinkact.testing import call
from thinkact.tools import sql_tools
from thinkact.tools.sql import loaded_files
from thinkact.tools.sql.catalog import Column, TableSchema
from thinkact.tools.sql.folders.series import find_series

SALES = "item,amount\n{0},{1}\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def fill(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def ask(run_sql, query):
    """The result's rows and its notes."""
    result = run_sql.invoke({**call("run_sql", query=query), "id": "1"})
    assert all(note in result.text for note in result.artifact["notes"])
    return result.artifact["rows"], "\n".join(result.artifact["notes"])


def test_files_come_and_go_while_names_stay(folder, caplog):
    fill(folder, {"stock.tsv": "Stock in boxes\n\nitem\tleft\ntea\t1\nrye\t2\n"})
    [run_sql] = sql_tools(folder)
    caplog.clear()
    fill(folder, {"stock.csv": SALES.format("oat", 5), "later.xlsx": "PK\x03\x04 half of it"})
    assert ask(run_sql, "SELECT count(*) FROM stock")[0] == [[2]]
    assert ask(run_sql, "SELECT amount FROM data_stock") == ([[5]], "")
    assert "Stock in boxes" not in caplog.text, "an unchanged file was read again"
    assert caplog.text.count("later.xlsx") == 1
    with pytest.raises(ToolException, match=r"the file 'later\.xlsx' cannot be read") as raised:
        ask(run_sql, "FROM later")
    assert str(folder) not in str(raised.value)

    (folder / "stock.tsv").unlink()
    fill(folder, {"stock.csv": SALES.format("oat", 60)})
    assert ask(run_sql, "SELECT amount FROM data_stock")[0] == [[60]]
    with pytest.raises(ToolException, match="there is no table stock"):
        ask(run_sql, "FROM stock")

    assert "later.xlsx" in sql_tools(folder)[0].description
    (folder / "stock.csv").unlink()
    with pytest.raises(SetupError, match=r"Cannot read .*later\.xlsx"):
        sql_tools(folder)


def test_a_file_that_is_still_growing_is_not_counted(folder, monkeypatch):
    [run_sql] = sql_tools(fill(folder, {"sales-01.csv": SALES.format("tea", 1)}))
    growing = fill(folder, {"sales-02.csv": SALES.format("rye", 2)}) / "sales-02.csv"

    def grow(seconds):
        assert seconds > 0.1
        with growing.open("a") as file:
            file.write("oat,0\n")

    with monkeypatch.context() as patch:
        clock = SimpleNamespace(sleep=grow, time=lambda: growing.stat().st_mtime)
        patch.setattr(loaded_files, "time", clock)
        with pytest.raises(ToolException, match="still being written"):
            ask(run_sql, 'FROM "sales-02"')
    assert ask(run_sql, "SELECT sum(amount) FROM sales") == ([[3]], "")


def test_a_file_joins_a_database_that_was_alone(folder):
    with closing(sqlite3.connect(folder / "shop.db")) as connection:
        connection.executescript("CREATE TABLE items (item); INSERT INTO items VALUES ('tea')")
    [run_sql] = sql_tools(folder)
    assert "SQLite" in run_sql.description
    fill(folder, {"sales.csv": SALES.format("tea", 4), "half.db": "SQLite format 3\0 and no more"})
    assert ask(run_sql, "SELECT amount FROM sales JOIN items USING (item)")[0] == [[4]]
    run_sql.refresh()
    assert "DuckDB" in run_sql.description
    assert "'half.db' cannot be read" in run_sql.description


@pytest.mark.parametrize("run", [invoke, ainvoke])
def test_the_model_is_told_of_a_new_file_on_its_next_call(run, folder):
    @tool(effect="read")
    def fetch():
        """Fetch the refunds."""
        return str(fill(folder, {"refunds.csv": "reason,repaid\nlate,3\n"}))

    [run_sql] = sql_tools(fill(folder, {"sales.csv": SALES.format("tea", 1)}))
    own = tool(run_sql, description="My own words.").model_copy(update={"name": "mine"}, deep=True)
    with Provider() as provider:
        provider.replies += [call("fetch"), "Done."]
        model = load_model("stand-in", base_url=provider.url)
        run(create_agent(model, [run_sql, own, fetch], protocol="native"), says("Go"))
    before, after = (str(body["tools"]) for body in provider.requests)
    assert ("refunds(" in before, after.count("refunds("), "My own" in after) == (False, 1, True)
    assert "refunds" in run_sql.metadata["brief"]
    assert "repaid" in run_sql.metadata["topics"]


def test_monthly_files_are_one_table(folder):
    months = {f"sales-2024-{n:02}.csv": SALES.format(f"item {n}", n) for n in (1, 2, 3)}
    [run_sql] = sql_tools(fill(folder, months))
    [line] = run_sql.description.splitlines()[1:]
    assert line.startswith("sales(item TEXT")
    assert line.endswith("all rows of 3 files, 'sales-2024-01.csv' to 'sales-2024-03.csv'")
    assert "2024" not in run_sql.metadata["brief"]
    assert ask(run_sql, "SELECT amount FROM sales WHERE file = 'sales-2024-02.csv'") == ([[2]], "")
    assert ask(run_sql, 'SELECT amount FROM "sales-2024-03"') == ([[3]], "")
    both = 'SELECT amount FROM sales UNION ALL SELECT amount FROM "sales-2024-03"'
    assert "are also in sales" in ask(run_sql, both)[1]

    fill(
        folder, {"sales-2024-04.csv": "amount,item\n0.5,oat\n", "sales-2024-05.xlsx": "PK\x03\x04"}
    )
    rows, notes = ask(run_sql, "SELECT sum(amount) FROM sales")
    assert rows == [[6.5]]
    assert "lacks the rows of 'sales-2024-05.xlsx'" in notes


def test_months_that_differ_say_how(folder):
    files = {
        "Jan.csv": "Sales for January in thousands\n\ncode,paid,fee,day\n17,$5,,2024-01-20\n",
        "Feb.csv": "Sales for February in thousands\n\ncode,paid,fee,day\n007,€6,2,02/03/2024\n",
        "Mar.csv": "Code,paid,fee,day,file\n18,$7,3,2024-03-20,a.pdf\n",
    }
    [run_sql] = sql_tools(fill(folder, files))
    assert ask(run_sql, "SELECT sum(fee) FROM data") == (
        [[5]],
        "Note: data: 2 files have titles like 'Sales for January in thousands'.",
    )
    rows, notes = ask(run_sql, "SELECT code, file, file_2 FROM data ORDER BY paid")
    assert rows == [["17", None, "Jan.csv"], ["007", None, "Feb.csv"], ["18", "a.pdf", "Mar.csv"]]
    assert "code is text, since it is BIGINT in 'Jan.csv'" in notes
    assert "paid has different units" in notes
    assert "file is missing from 'Jan.csv' (and 1 other file)" in notes
    with pytest.raises(ToolException, match=r"the column day in 'Feb\.csv'"):
        ask(run_sql, "SELECT max(day) FROM data")


def test_a_month_with_one_more_sheet_still_belongs(folder):
    for month, sheets in {1: ["Sales"], 2: ["Sales"], 3: ["Sales", "Staff"]}.items():
        book = Workbook()
        for title in sheets:
            sheet = book.create_sheet(title)
            for row in (["item", "amount"], [title, month], ["rye", month * 10]):
                sheet.append(row)
        book.save(folder / f"shop-{month}.xlsx")
    [run_sql] = sql_tools(folder)
    assert ask(run_sql, "SELECT sum(amount) FROM shop")[0] == [[66]]
    assert '"shop-3_Staff"(' in run_sql.description


def test_exports_for_the_year_to_date_are_not_added_in_silence(folder):
    january = SALES.format("tea", 1)
    [run_sql] = sql_tools(fill(folder, {"q1.csv": january, "q2.csv": f"{january}rye,2\n"}))
    assert "most rows of 'q1.csv' are also in another file" in ask(run_sql, "FROM data")[1]


def series_of(folder, names, **columns):
    tables = {
        (path := folder / name): [
            TableSchema(path.stem, [Column(c, "TEXT") for c in columns.get(path.stem, "ab")])
        ]
        for name in names
    }
    return [series for series in find_series(tables, {}) if series.members[1:]]


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("sales", "sales-2023-12.csv|Sales Feb 2024.xlsx|sales_202403.csv|sales 11.2024.csv"),
        ("sales", "sales-2.csv|sales-10.csv"),
        ("Выручка", "Выручка январь.csv|выручка_апрель.csv"),
        ("Umsatz", "Umsatz März 2024.csv|Umsatz Okt 2024.csv"),
        ("销售", "销售2024年9月.csv|销售2024年10月.csv"),
        ("销售", "销售二月.csv|销售十一月.csv"),
        ("cost_plan", "cost plan Q4 2023.csv|cost plan Q1 2024.csv"),
        ("data", "2023/dec.csv|2024/jan.csv"),
    ],
)
def test_periods_in_names(name, files, folder):
    [series] = series_of(folder, files.split("|")[::-1])
    assert series.name.casefold() == name.casefold()
    assert [member.file for member in series.members] == files.split("|")


@pytest.mark.parametrize(
    "files",
    [
        "customers.csv|suppliers.csv",
        "budget-2024.csv|actual-2024.csv",
        "sales_v1.csv|sales_v2.csv",
        "sales (1).csv|sales (2).csv",
        "table1.csv|table2.csv",
        "sales-2024.csv|sales-2024-01.csv",
        "sales-01.csv|sales-01.xlsx",
        "north/sales-01.csv|south/sales-02.csv",
    ],
)
def test_files_that_only_share_a_shape_stay_apart(files, folder):
    assert series_of(folder, files.split("|")) == []


def test_a_file_that_is_left_out_of_the_table_is_named(folder):
    names = ["s_01.csv", "s_02.csv", "s_02.xlsx", "s_03.csv", "s_04_final.csv", "other.csv"]
    [series] = series_of(folder, names, s_03="xyz")
    assert [note.partition("the table ")[2][:36] for note in series.notes] == [
        "s_02, which is of the same period as",
        "s_03, which has other columns",
        "s_04_final, which has the same colum",
    ]

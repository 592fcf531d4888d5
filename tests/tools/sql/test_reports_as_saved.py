"""Ledgers, invoices and statistics, read from their files: no sum is wrong without a note."""

import duckdb
import pytest

from thinkact.tools import sql_tools
from thinkact.tools.sql.files.load import load_file
from thinkact.tools.sql.files.sheet import CATALOG, FileOptions
from thinkact.tools.sql.overrules import parse_layouts


@pytest.fixture
def read(tmp_path):
    """Loads CSV text, in which " / " ends a row. Returns each table's rows and notes."""

    def load(text, **layout):
        path = tmp_path / "t.csv"
        path.write_text(text.replace(" / ", "\n"), encoding="utf-8")
        options = FileOptions(layouts=parse_layouts([{"file": "t.csv", **layout}]))
        with duckdb.connect(config={"threads": 1}) as database:
            database.execute(f"ATTACH ':memory:' AS {CATALOG}; USE {CATALOG}")
            tables, _ = load_file(database, path, options, tmp_path, str)
            return [(database.execute(t.select_all()).fetchall(), t.reading.notes) for t in tables]

    return load


RECORDS = {
    "a total carried to the next page": (
        "day,text,sum / 2024-01-02,a,120.5 / 2024-01-03,b,340.25 / ,Übertrag,460.75"
        " / ,Übertrag,460.75 / 2024-01-05,c,88 / 2024-01-09,d,910.1 / ,Summe,1458.85",
        [120.5, 340.25, 88, 910.1],
    ),
    "one account with subaccounts": (
        "account,debit,credit / Stock,3800.5,1207 / Ore,1500,733 / Fuel,2300.5,474"
        " / Cash,410,390 / Bank,95,140 / Total,4305.5,1737",
        [733, 474, 390, 140],
    ),
    "footnotes in any words": (
        "region,n / Nord,12271 / Est,8114 / Sud,6069 / France,26454 / (1) Provisoire,",
        [12271, 8114, 6069],
    ),
    "a first record with words for figures": (
        "item,kg,n / leek,tbd,tbd / nut,4,15 / bolt,9,22 / fig,1,7",
        ["tbd", "15", "22", "7"],
    ),
    "a dash for each unit": ("item,kg,n / -,-,- / nut,4,15 / bolt,9,22", [15, 22]),
}


@pytest.mark.parametrize("kind", RECORDS)
def test_only_the_records_remain(kind, read):
    text, figures = RECORDS[kind]
    ((rows, _),) = read(text)
    assert [row[-1] for row in rows] == figures


STORES = "store,n / N,1013 / S,2341 / E,1870 / W,2225"
DOUBTS = {
    "an average under the total": (f"{STORES} / Total,7449 / Mittel,1862", "Mittel"),
    "an average alone": (f"{STORES} / Mittel,1862.25", "Mittel"),
    "a net result": ("a,n / x,523 / y,120 / Total,643 / z,83 / v,21 / Total,104 / Net,539", "Net"),
    "a firm after one smaller row": ("firm,n / Shell,54 / Total,61 / BP,48 / Esso,20", "Total"),
    "a firm with a date of its own": (
        "firm,day,n / Shell,2024-01-03,54 / BP,2024-01-05,48 / Total,2024-01-09,161",
        "Total",
    ),
}


@pytest.mark.parametrize("kind", DOUBTS)
def test_a_row_that_may_be_no_record_is_kept_and_named(kind, read):
    text, label = DOUBTS[kind]
    ((rows, notes),) = read(text)
    assert label in [row[0] for row in rows]
    assert notes[-1].startswith("kept row")
    assert f"('{label} " in notes[-1]


def test_the_lines_under_an_invoices_items_get_no_number(read):
    ((rows, _),) = read("no,item,n / 1,ink,250 / 2,wire,89 / 3,tape,42 / ,post,7 / ,tax,76")
    assert [row[0] for row in rows] == [1, 2, 3, None, None]


def test_keeping_all_rows_leaves_their_blanks(read):
    text = "paid,invoice,n / 2024-01-05,A,12 / ,B,45 / 2024-01-19,C,90 / ,D,31"
    ((rows, notes),) = read(text, keep="all")
    assert (rows[1], notes) == ((None, "B", 45), [])


def test_a_header_that_names_only_the_figures(read):
    assert read(",Amount / Sales,5230 / Fees,1200") == [([("Sales", 5230), ("Fees", 1200)], [])]


def test_a_header_above_the_range(read):
    assert read(STORES, range="$a$4:$b$5", header_row=1)[0][0] == [("E", 1870), ("W", 2225)]


def test_each_table_of_a_file_follows_its_own_overrules(read):
    text = "fruit,kg / fig,417 / yam,86 / Total,503 /  / Van,Litres / A,52 / B,911 / C,7"
    (fruit, _), (vans, _) = read(text, keep=[4], leave_out=[8])
    assert (fruit[-1], vans) == (("Total", 503), [("A", 52), ("C", 7)])


def test_a_row_to_leave_out_may_lie_below_the_shorter_of_two_tables(read):
    text = "fruit,kg,,van,litres / fig,41,,A,52 / yam,86,,B,91 / ,,,C,7 / ,,,D,30"
    (fruit, _), (vans, _) = read(text, leave_out=[5])
    assert (len(fruit), [van for van, _ in vans]) == (2, ["A", "B", "C"])


def test_signatures_stay_out_of_the_table_above_them(read):
    text = "name,dept,pay / Ann,HR,300 / Bob,IT,451 / Cy,IT,15 /  / Made by,Checked by,Seen by"
    (rows, _), *_ = read(f"{text} / Smith,Jones,Brown / Clerk,Auditor,Director")
    assert [row[-1] for row in rows] == [300, 451, 15]


def test_a_star_over_a_column_in_doubt_gives_a_note(tmp_path):
    (tmp_path / "t.csv").write_text("day,n\n01/02/2024,5\n03/04/2024,7\n")
    query = next(tool for tool in sql_tools(tmp_path / "t.csv") if "query" in tool.args)
    assert "Note: the column day " in query.invoke({"query": "SELECT * FROM t"})
    assert "Note" not in query.invoke({"query": "SELECT n FROM t"})

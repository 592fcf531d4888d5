"""Files as people save them give the values that a clean one would, or a message."""

from datetime import date, datetime

import pytest
from langchain_core.tools import ToolException
from openpyxl import Workbook

from thinkact import SetupError
from thinkact.tools import sql_tools
from thinkact.tools.sql.files.sheet import FileOptions
from thinkact.tools.sql.sources import open_sources


def tables_of(path, **options):
    source, _ = open_sources([path], FileOptions(**options))
    found = {t.name: source.read(t.select_all(), 10_000, 30) for t in source.tables}
    return {name: [tuple(result.columns), *result.rows] for name, result in found.items()}


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8", name="t.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture
def column(saved):
    def read(cells, name="x", **options):
        text = f"id;{name}\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells))
        return [row[1] for row in tables_of(saved(text), **options)["t"][1:]]

    return read


CLEAN = [("item", "qty", "price"), ("tea", 2, 1.5), ("rye", 30, 12.25)]
BODY = "tea,2,1.5\nrye,30,12.25\n"
TABLE = "item,qty,price\n" + BODY
LAYOUTS = {
    "semicolons": "item;qty;price\r\ntea;2;1,5\r\nrye;30;12,25\r\n",
    "tabs and old line ends": TABLE.replace(",", "\t").replace("\n", "\r"),
    "mixed line ends": "item,qty,price\r\ntea,2,1.5\nrye,30,12.25\r\n",
    "stated separator": "sep=|\n" + TABLE.replace(",", "|"),
    "spaces": 'item, qty, price\n"tea", "2", 1.5 \n rye\xa0, 30, 12.25',
    "titles": f"Stock, second quarter\nMade on:,2024-05-01\n\n{TABLE}",
    "padded titles": f"Stock,,\nAuthor,Accounts,\nRows,2,\n,,\n{TABLE}",
    "empty rows": "\nitem,qty,price\n\ntea,2,1.5\n,,\n  \nrye,30,12.25\n\n",
    "units": f"item,qty,price\n,kg,EUR\n{BODY}",
    "total": f"{TABLE}Итого:,32,13.75\n",
    "total with no label": f"{TABLE},32,13.75\n",
    "footnote": f"{TABLE}\nSource: the stock list\n",
    "header again": "item,qty,price\ntea,2,1.5\nitem,qty,price\nrye,30,12.25\n",
    "separator at the end": TABLE.replace("\n", ",\n"),
    "markdown": "```\n| item | qty | price |\n|---|---|---|\n|tea|2|1.5|\n|rye|30|12.25|\n```",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, saved):
    assert tables_of(saved(LAYOUTS[layout])) == {"t": CLEAN}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n", [("a", "b")]),
        ("1,2\n3,4\n", [("column1", "column2"), (1, 2), (3, 4)]),
        (
            "land,2020,2021\nNO,5,6\nSE,7,8\n",
            [("land", "2020", "2021"), ("NO", 5, 6), ("SE", 7, 8)],
        ),
        (",a,A\n0,x,y\n1,z,w\n", [("column1", "a", "A_2"), (0, "x", "y"), (1, "z", "w")]),
        ("n\n1,5\n2,25\n", [("n",), (1.5,), (2.25,)]),
        (
            "firm,land,n\nTotal,FR,5\nShell,NA,6\n",
            [("firm", "land", "n"), ("Total", "FR", 5), ("Shell", "NA", 6)],
        ),
        ('a,b\n"x\ny","say ""hi"""\n', [("a", "b"), ("x\ny", 'say "hi"')]),
        ("a,b,c\nx,y,\nz,w,v\n", [("a", "b", "c"), ("x", "y", None), ("z", "w", "v")]),
        ("id,Q1,\n,in,out\nA,1,2\nB,3,4\n", [("id", "Q1 in", "Q1 out"), ("A", 1, 2), ("B", 3, 4)]),
        (
            ",Q1,,Q2,\nid,in,out,in,out\nA,1,2,3,4\n",
            [("id", "Q1 in", "Q1 out", "Q2 in", "Q2 out"), ("A", 1, 2, 3, 4)],
        ),
    ],
)
def test_headers_and_rows_that_only_look_odd(text, expected, saved):
    assert tables_of(saved(text)) == {"t": expected}


@pytest.mark.parametrize(
    ("text", "encoding", "row"),
    [
        ("город;сумма\nМосква;1 234,50 ₽\n", "utf-16", ("Москва", 1234.5)),
        ("город;сумма\nМосква;1\xa0234,50 руб.\n", "cp1251", ("Москва", 1234.5)),
        ("城市,日期\n北京,2024年1月5日\n", "gbk", ("北京", date(2024, 1, 5))),
        ("이름,도시\n김철수,서울\n", "cp949", ("김철수", "서울")),
        ("city,n\nZu\u0308rich,１２\n", "utf-8-sig", ("Zürich", 12)),
    ],
)
def test_encodings(text, encoding, row, saved, caplog):
    assert tables_of(saved(text, encoding))["t"][1] == row
    assert ("give --encoding" in caplog.text) == (encoding != "utf-8-sig")


def test_the_option_overrides_the_detected_encoding(saved, caplog):
    path = saved("city,n\nZürich,1\n", "mac-roman")
    assert tables_of(path, encoding="mac-roman")["t"][1] == ("Zürich", 1)
    assert "read as" not in caplog.text


JAN, FEB = date(2024, 1, 25), date(2024, 2, 3)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "7"], [1234.5, 7]),
        (["1.234,5", "1.000"], [1234.5, 1000]),
        (["1'234'567", "12,34,567"], [1234567, 1234567]),
        (["1.5", "2,5", "3"], [1.5, 2.5, 3]),
        (["(5)", "−6", "7-", "+8"], [-5, -6, -7, 8]),
        (["$1,200.50", "-$3", "4", "5"], [1200.5, -3, 4, 5]),
        (["12 kg", "3.5 kg"], [12, 3.5]),
        (["1e3", "2.5E-1"], [1000, 0.25]),
        (["5", "n/a", "-", ""], [5, None, None, None]),
        (["007", "120", "130", "140"], ["007", "120", "130", "140"]),
        (
            ["110101199003071234", "11010119900307123X"],
            ["110101199003071234", "11010119900307123X"],
        ),
        (["+79001234567", "+79001234568"], ["+79001234567", "+79001234568"]),
        (["1.2.3", "1.10.12"], ["1.2.3", "1.10.12"]),
        (["TRUE", "false"], [True, False]),
        (["25.01.2024", "3.2.2024"], [JAN, FEB]),
        (["25/01/2024", "03/02/2024"], [JAN, FEB]),
        (["1/25/24", "2/3/24"], [JAN, FEB]),
        (["2024/1/25", "2024-02-03"], [JAN, FEB]),
        (["25-Jan-24", "February 3, 2024"], [JAN, FEB]),
        (["25 января 2024 г.", "3 февр. 2024"], [JAN, FEB]),
        (["1/25/2024 1:05 PM", "2/3/2024"], [datetime(2024, 1, 25, 13, 5), datetime(2024, 2, 3)]),
        (["2024-01-25T12:00+03:00", "2024-01-25 09:00:00Z"], [datetime(2024, 1, 25, 9)] * 2),
    ],
)
def test_spellings(cells, values, column):
    assert column(cells) == values


def test_day_numbers_are_dates_where_the_name_says_so(column, caplog):
    assert column(["45316", "45325"], "order date") == [JAN, FEB]
    assert column(["45316", "45325"], "salary") == [45316, 45325]
    assert "may hold Excel's day numbers" in caplog.text


@pytest.mark.parametrize(
    ("cells", "option", "values"),
    [
        (["03/02/2024"], {"dates": "day-first"}, [FEB]),
        (["02/03/2024"], {"dates": "month-first"}, [FEB]),
        (["1,234", "5"], {"decimal": "point"}, [1234, 5]),
        (["1,234", "5"], {"decimal": "comma"}, [1.234, 5]),
    ],
)
def test_what_is_ambiguous_is_asked_not_guessed(cells, option, values, column, tmp_path):
    assert column(cells) == cells
    (run_sql,) = sql_tools(tmp_path / "t.csv")
    with pytest.raises(ToolException, match=f"'{cells[0]}'.*--{next(iter(option))}"):
        run_sql.invoke("SELECT max(x) FROM t")
    assert run_sql.invoke("SELECT count(*) AS n FROM t") == f"1 row:\nn = {len(cells)}"
    assert column(cells, **option) == values


def test_dates_in_both_orders_are_ambiguous(column):
    cells = ["25/01/2024", "26/01/2024", "01/27/2024", "02/03/2024"]
    assert column(cells) == cells


def test_another_column_can_settle_a_doubt(saved, caplog):
    assert tables_of(saved("a;b\n1.200;2,5\n"))["t"][1] == (1200, 2.5)
    assert "'1.200', which is read as 1200" in caplog.text


def test_a_cell_that_is_not_a_number_is_reported_and_kept(saved):
    (run_sql,) = sql_tools(saved("id,n\n1,10\n2,about 5\n3,20\n4,#DIV/0!\n"))
    message = run_sql.invoke("SELECT sum(n) AS s FROM t")
    assert "s = 30" in message
    assert "2 cells that cannot be read as a number, such as 'about 5'" in message
    assert "about 5" in run_sql.invoke("SELECT n_text FROM t WHERE id = 2")
    assert "Note" not in run_sql.invoke("SELECT max(id) FROM t")


@pytest.mark.parametrize(
    ("usual", "last", "first_value", "last_value"),
    [
        ("7", "8", 7, 8),
        ("7", "1 234,5", 7, 1234.5),
        ("7", "007", "7", "007"),
        ("", "5", None, 5),
        ("1.200", "2,5", 1200, 2.5),
        ("02/03/2024", "01/25/2024", FEB, JAN),
        ("03/02/2024", "25/01/2024", FEB, JAN),
        ("01/01/2024", "02/03/2024", "01/01/2024", "02/03/2024"),
    ],
)
def test_the_last_row_counts_as_much_as_the_first(usual, last, first_value, last_value, column):
    values = column([usual] * 3000 + [last])
    assert (len(values), values[0], values[-1]) == (3001, first_value, last_value)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "", "it is empty"),
        ("t.csv", "a,b\n1,2\n3,4\n5,6,7\n8,9\n", "line 4 has 3 cells"),
        ("t.csv", "a,b\nx,y\nv,w,u,t,s\np,q\nr,s\n", "line 3 has 5 cells"),
        ("t.csv", "a,b\n1,2,3\n4,5,6\n", "line 2 has 3 cells"),
        ("t.csv", 'a,b\n1,2\n3,"open\n5,6\n', "quotes from line 3"),
        ("t.csv", "\0\1\2" * 50, "not text"),
        ("t.csv", "," * 3000 + "x\n", "2,000 is the most"),
        ("t.xls", "<html><table>", "web page"),
        ("t.xlsx", "PK\3\4 cut off", "damaged"),
        ("t.parquet", "PAR1 cut off", "Cannot read"),
        ("t.db", "plain words " * 20, "not a database"),
        ("t.jsonl", '{"a": 1}\n{"a": \n', "line 2 is not JSON"),
        ("t.jsonl", '{"a": 1}\n7\n', "line 2 is not an object"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(name, text, message, saved):
    with pytest.raises(SetupError, match=message):
        sql_tools(saved(text, name=name))


def test_a_name_is_not_a_pattern(saved):
    saved("n\n1\n", name="a1.csv")
    assert tables_of(saved("n\n2\n", name="a[1].csv")) == {"a[1]": [("n",), (2,)]}


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1.234, "b": "x\\ny"}\n\n{"c": {"d": 1}, "a": 2}\n',
        '[\n {"a": 1.234, "b": "x\\ny"},\n {"c": {"d": 1}, "a": 2}\n]',
        '{"rows": [{"a": 1.234, "b": "x\\ny"}, {"c": {"d": 1}, "a": 2}], "tags": ["x"]}',
        '{\n"rows": [{"a": 1.234, "b": "x\\ny"}, {"c": {"d": 1}, "a": 2}]}',
    ],
)
def test_json(text, saved):
    rows = [("a", "b", "c_d"), (1.234, "x\ny", None), (2, None, 1)]
    assert tables_of(saved(text, name="t.json")) == {"t": rows}


def test_a_workbook_as_an_office_keeps_it(tmp_path, caplog):
    book = Workbook()
    book.active.append(["See the next sheet"])
    sheet = book.create_sheet("Sales")
    for row in (
        [None, "Sales report"],
        [],
        [None, "region", "zip", "day", "weight", "boxes"],
        [None, "North", 501, JAN, 1.234, "1.200"],
        [None, None, 10100, FEB, 2, 3],
        [None, "South", 2134, "03.02.2024", "#DIV/0!", "4,5"],
        [None, "Total", None, None, "=SUM(E4:E6)"],
    ):
        sheet.append(row)
    sheet.merge_cells("B4:B5")
    for cell in sheet["C"]:
        cell.number_format = "00000"
    book.create_sheet("Old").sheet_state = "hidden"
    book.save(tmp_path / "book.xlsx")
    assert tables_of(tmp_path / "book.xlsx")["book"] == [
        ("region", "zip", "day", "weight", "boxes", "weight_text"),
        ("North", "00501", JAN, 1.234, 1200, "1.234"),
        ("North", "10100", FEB, 2, 3, "2"),
        ("South", "02134", FEB, None, 4.5, "#DIV/0!"),
    ]
    assert "1 hidden sheet" in caplog.text
    assert "1 formula with no stored result" in caplog.text


def test_each_sheet_is_a_table(tmp_path):
    book = Workbook()
    for title in ("North", "Юг"):
        sheet = book.create_sheet(title)
        for row in CLEAN:
            sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    assert tables_of(tmp_path / "book.xlsx") == {"book_North": CLEAN, "book_Юг": CLEAN}


def test_one_line_of_json_lines_is_one_record(saved):
    path = saved('{"order": 1, "items": [{"sku": "a"}]}', name="t.jsonl")
    assert tables_of(path) == {
        "t": [("t_row", "order"), (1, 1)],
        "t_items": [("sku", "t_row"), ("a", 1)],
    }

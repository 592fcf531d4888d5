"""Durations, times, quoted codes, doubtful commas and nested JSON."""

import json
from datetime import date, time, timedelta

import duckdb
import pytest
from langchain_core.tools import ToolException
from openpyxl import Workbook

from thinkact.tools import sql_tools
from thinkact.tools.sql.files.load import load_file
from thinkact.tools.sql.files.sheet import CATALOG, FileOptions


@pytest.fixture(scope="module")
def database():
    with duckdb.connect() as connection:
        yield connection.execute(f"ATTACH ':memory:' AS {CATALOG}; USE {CATALOG}")


@pytest.fixture
def load(database, tmp_path):
    """Load a file in this process. Returns each table's rows under its names, and the warnings."""

    def load(name, text=None, **options):
        if text is not None:
            (tmp_path / name).write_text(text)
        for (table,) in database.execute("SHOW TABLES").fetchall():
            database.execute(f"DROP TABLE {table}")
        tables, warnings = load_file(
            database, tmp_path / name, FileOptions(**options), tmp_path, str
        )
        rows = {t.name: database.execute(t.select_all()).fetchall() for t in tables}
        named = {t.name: [tuple(c.name for c in t.columns), *rows[t.name]] for t in tables}
        return named, "\n".join(warnings)

    return load


@pytest.fixture
def column(load):
    def read(cells, name="x", end="", **options):
        body = "".join(f"item {n};{cell}\n" for n, cell in enumerate(cells))
        tables, warnings = load("t.csv", f"item;{name}\n{body}{end}", **options)
        return [row[1] for row in tables["t"][1:]], warnings

    return read


@pytest.mark.parametrize(
    ("name", "cells", "hours"),
    [
        ("x", ["1:30:00", "0:45:00", "26:00:36"], [1.5, 0.75, 26.01]),
        ("x", ["38:15", "7:30", "0", "n/a"], [38.25, 7.5, 0, None]),
        ("x", ["-0:30", "1:15", "−2:00:00"], [-0.5, 1.25, -2]),
        ("x", ["1 day, 2:30:00", "0 days 00:15:00", "2.01:00:00"], [26.5, 0.25, 49]),
        ("x", ["PT1H30M", "P1DT2H", "PT90S", "PT26H00M00S"], [1.5, 26, 0.025, 26]),
        ("x", ["1h 30m", "45m", "2h", "1d 0.5h"], [1.5, 0.75, 2, 24.5]),
        ("x", ["1 ч 30 мин", "2 часа", "1小时15分钟"], [1.5, 2, 1.25]),
        ("x", ["1:00"] * 2100 + ["25:00"], [1] * 2100 + [25]),
        ("Time spent", ["1:30", "0:45"], [1.5, 0.75]),
        ("Длительность", ["01:30:00", "00:45:00"], [1.5, 0.75]),
    ],
)
def test_durations_are_hours(name, cells, hours, column):
    values, warnings = column(cells, name)
    assert values == pytest.approx(hours)
    assert "a number of hours" in warnings


@pytest.mark.parametrize(
    ("name", "cells", "minutes"),
    [("Lap (mm:ss)", ["1:30", "1:02:15"], [1.5, 62.25]), ("x", ["1:30.6", "2:00"], [1.51, 2])],
)
def test_minutes_and_seconds_are_minutes(name, cells, minutes, column):
    values, warnings = column(cells, name)
    assert values == pytest.approx(minutes)
    assert "is taken for minutes:seconds" in warnings


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["9:30", "17:05:10"], [time(9, 30), time(17, 5, 10)]),
        (["9:30 AM", "12:05 am", "1:00:30PM"], [time(9, 30), time(0, 5), time(13, 0, 30)]),
        (["3:1", "10:12", "25:23"], ["3:1", "10:12", "25:23"]),
        (["1:50", "1:25", "1:100"], ["1:50", "1:25", "1:100"]),
        (["P1", "P2", "P3"], ["P1", "P2", "P3"]),
        (["2 h", "3.5 h"], [2, 3.5]),
        (['="000123"', '"=""120007"""', '=""'], ["000123", "120007", None]),
        (["'0042", "'6222021234567890123"], ["0042", "6222021234567890123"]),
        (['="1,5"', '="2"'], [1.5, 2]),
        (['="Север 1"', "'90s", "=A1", '24"'], ["Север 1", "'90s", "=A1", '24"']),
    ],
)
def test_times_codes_and_what_only_looks_like_them(cells, values, column):
    assert column(cells) == (values, "")


def test_a_workbook_tells_durations_from_times(load, tmp_path):
    book = Workbook()
    book.active.append(["who", "a", "b"])
    book.active.append(["Ann", time(9), timedelta(hours=7, minutes=30)])
    book.active.append(["Bo", time(13, 15), timedelta(minutes=45)])
    book.save(tmp_path / "t.xlsx")
    assert load("t.xlsx")[0]["t"][1:] == [("Ann", time(9), 7.5), ("Bo", time(13, 15), 0.75)]


def test_what_the_model_is_told(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(
        "job;a;start;stop;kg\nx;26:00;8:00;9:30;1,250\ny;1:30;9:00;9:45;2,500\nSource: scales\n"
    )
    (run_sql,) = sql_tools(path)
    assert "a DOUBLE /* in 'hours' */" in run_sql.description
    assert "27.5" in run_sql.invoke("SELECT sum(a) FROM t")
    with pytest.raises(ToolException, match="'1,250' can be read as a fraction or as thousands"):
        run_sql.invoke("SELECT sum(kg) FROM t")
    with pytest.raises(ToolException, match="try this query") as failure:
        run_sql.invoke("SELECT sum(stop - start) FROM t")
    assert "hours = 2.25" in run_sql.invoke(str(failure.value).partition("this query: ")[2])


@pytest.mark.parametrize("end", ["", "Source: scales\n", "last\n"])
def test_a_short_row_does_not_turn_a_comma_into_thousands(end, column):
    values, warnings = column(["1,250", "2,500"], end=end)
    assert values[:2] == ["1,250", "2,500"]
    assert "ambiguous" in warnings
    assert column(["1,250", "2,500"], end=end, decimal="comma")[0][:2] == [1.25, 2.5]


def test_thousands_are_taken_silently_only_where_a_cell_proves_them(column):
    assert column(["1,250", "2,500.75"]) == ([1250, 2500.75], "")
    values, warnings = column(["1,250", "2,500", "3.5"])
    assert values == [1250, 2500, 3.5]
    assert "'1,250', which is read as 1250" in warnings
    assert column(["1,250", "2,500", "3.5"], decimal="comma")[0][:2] == [1.25, 2.5]


def test_text_among_typed_numbers_is_doubted(load):
    _, warnings = load("t.json", '[{"kg": 1.5}, {"kg": "1,250"}]')
    assert "ambiguous text '1,250'" in warnings
    assert load("t.json", '[{"kg": 1.125}, {"kg": 2.375}]')[1] == ""


ORDERS = [
    {"id": 7, "pay": {"sum": 1.125, "on": {"day": "2024-01-25"}}, "tags": ["a"], "lines": []},
    {"id": 8, "pay": None, "lines": [{"n": 2, "tax": [{"rate": 5}]}, {"n": 9, "tax": {"rate": 7}}]},
]


@pytest.mark.parametrize("document", [ORDERS, {"data": {"orders": ORDERS}, "unit": "EUR"}])
def test_nested_fields_are_columns_and_lists_are_tables(document, load):
    tables, warnings = load("t.json", json.dumps(document, indent=1))
    assert tables == {
        "t": [
            ("t_row", "id", "pay_sum", "pay_on_day", "tags"),
            (1, 7, 1.125, date(2024, 1, 25), '["a"]'),
            (2, 8, None, None, None),
        ],
        "t_lines": [("t_lines_row", "n", "t_row"), (1, 2, 2), (2, 9, 2)],
        "t_lines_tax": [("rate", "t_lines_row"), (5, 1), (7, 2)],
    }
    assert ("unit: EUR" in warnings) == (document is not ORDERS)


def test_the_schema_shows_how_a_list_joins(tmp_path):
    (tmp_path / "t.json").write_text(json.dumps(ORDERS))
    (run_sql,) = sql_tools(tmp_path / "t.json")
    assert "t_row REFERENCES t)" in run_sql.description
    assert "11" in run_sql.invoke("SELECT sum(n) FROM t JOIN t_lines USING (t_row) WHERE id = 8")


def test_a_document_of_lists_is_a_table_for_each(load):
    tables, _ = load("t.json", '{"shops": [{"id": 1}], "sales": [{"shop": 1, "n": 5}]}')
    assert tables == {"t_shops": [("id",), (1,)], "t_sales": [("shop", "n"), (1, 5)]}


def test_names_may_be_quoted_as_codes_are(load):
    tables, _ = load("t.csv", '="code",="n"\n="007",5\n')
    assert tables == {"t": [("code", "n"), ("007", 5)]}


def test_records_under_their_keys(load):
    tables, _ = load("t.json", '{"a1": {"n": 5}, "a2": {"n": 7}}')
    assert tables == {"t": [("key", "n"), ("a1", 5), ("a2", 7)]}


def test_what_has_no_fixed_fields_stays_json(load):
    records = [{"by_id": {f"k{n}": n}, "mixed": [{"a": 1}, 2]} for n in range(3000)]
    tables, _ = load("t.json", json.dumps(records))
    assert tables["t"][:2] == [("by_id", "mixed"), ('{"k0": 0}', '[{"a": 1}, 2]')]


def test_a_field_that_is_an_object_only_at_times_loses_nothing(load):
    tables, _ = load("t.json", '[{"to": {"city": "Oslo"}}, {"to": "unknown"}]')
    assert tables["t"] == [("to_city", "to"), ("Oslo", '{"city": "Oslo"}'), (None, "unknown")]

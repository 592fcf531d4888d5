"""A query's whole result as a .csv or .xlsx file, from every engine."""

import csv
import datetime as dt
import itertools
import zipfile

import openpyxl
import pytest
from python_calamine import CalamineWorkbook

from thinkact.tools.formulas import as_text_cell
from thinkact.tools.sql import export, workbook
from thinkact.tools.sql.catalog import QueryFailed
from thinkact.tools.sql.files.sheet import FileOptions
from thinkact.tools.sql.sources import open_sources

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(1)", "\t=1", "\r=1", " =1", "＝1", "-5\n=1"]
PLAIN = ["-5", "+7.5", "-1 234,5", "-3e5", "-5%", "-", "a=b", "007", "Москва", "北京", 'a,"b"\nc']
COUNT_TO = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE {}) "


def opened(*locations):
    return open_sources(locations, FileOptions())[0]


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def sheet_of(source, query, folder):
    source.export(query, folder / "out.xlsx", 30)
    return openpyxl.load_workbook(folder / "out.xlsx").active


def values_of(source, query, folder):
    return [cell.value for cell in sheet_of(source, query, folder)[2]]


def one_column(texts):
    rows = (f"SELECT {n} AS n, '{text}' AS t" for n, text in enumerate(texts))
    return f'SELECT t AS "=head" FROM ({" UNION ALL ".join(rows)}) texts ORDER BY n'


@pytest.fixture(scope="module")
def duck(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "sales.csv"
    path.write_text("region,quarter,amount\nN,Q1,10\nN,Q2,27\nS,Q1,53\n")
    return opened(path)


def test_every_engine_writes_the_whole_result_and_only_reads(shop, tmp_path):
    source, as_csv, as_xlsx = opened(*shop), tmp_path / "it's.csv", tmp_path / "out.XLSX"

    query = COUNT_TO.format("n < 900") + "SELECT n, -n AS n, NULL AS gap FROM r; -- all of it"
    assert source.export(query, as_csv, 30) == source.export(query, as_xlsx, 30) == 900
    assert csv_rows(as_csv) == [["n", "n", "gap"], *([f"{n}", f"-{n}", ""] for n in range(1, 901))]
    rows = CalamineWorkbook.from_path(as_xlsx).get_sheet_by_index(0).to_python()
    assert rows == [["n", "n", "gap"], *([n, -n, ""] for n in range(1, 901))]

    assert source.export("SELECT name, city FROM customers WHERE id > 9", as_csv, 30) == 0
    assert as_csv.read_bytes() == b"\xef\xbb\xbfname,city\r\n"

    texts = [*FORMULAS, *PLAIN]
    source.export(one_column(texts), as_csv, 30)
    expected = ["'=head", *(f"'{text}" for text in FORMULAS), *PLAIN]
    assert [cell for (cell,) in csv_rows(as_csv)] == expected

    writes = [
        "DELETE FROM orders",
        "DELETE FROM orders RETURNING id",
        "SELECT 1; DROP TABLE orders",
    ]
    writes += [
        f"SELECT 1) TO '{tmp_path}/other.csv' --",
        "SELECT pg_read_file('/etc/passwd')",
        "--",
    ]
    for statement, path in itertools.product(writes, (as_csv, as_xlsx)):
        with pytest.raises(QueryFailed):
            source.export(statement, path, 30)
    assert source.read("SELECT count(*) FROM orders", 1, 30).rows == [(3,)]
    assert not (tmp_path / "other.csv").exists()


def test_a_query_that_gives_no_row_in_time_is_stopped(shop, tmp_path):
    endless = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT -n FROM r) SELECT sum(n) FROM r"
    with pytest.raises(QueryFailed, match=r"stopped after 0\.2 s|statement timeout"):
        opened(*shop).export(endless, tmp_path / "out.csv", 0.2)


def test_an_export_outlasts_the_limit_of_a_query_while_rows_come(owner_shop, tmp_path):
    slow = "SELECT n, pg_sleep(0.06) FROM generate_series(1, 20) n"
    assert opened(*owner_shop).export(slow, tmp_path / "out.csv", 0.8) == 20


def test_an_endless_result_is_stopped(sqlite_shop, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "EXPORT_TIME_FACTOR", 0.01)
    query = COUNT_TO.format("true") + "SELECT n FROM r"
    with pytest.raises(QueryFailed, match=r"still not whole after 0\.3 s"):
        opened(*sqlite_shop).export(query, tmp_path / "out.csv", 30)


def test_duckdb_and_python_take_the_same_text_for_a_formula(duck, tmp_path):
    texts = ["".join(chars) for chars in itertools.product("=-+@ \t\r\n5.e%＋я\u00a0", repeat=3)]
    listed = ", ".join(f"'{text}'" for text in texts)
    duck.export(f"SELECT unnest([{listed}])", tmp_path / "out.csv", 30)
    assert csv_rows(tmp_path / "out.csv")[1:] == [[as_text_cell(text)] for text in texts]


def test_a_csv_holds_every_type_in_full(duck, tmp_path):
    query = """SELECT -1.50, 12345678901234567890, '-inf'::DOUBLE, -2.5::DOUBLE, true, 'AB'::BLOB,
        ['я', '=1'], DATE '2024-01-31', -INTERVAL 90 MINUTE, '=1'::ENUM('=1'), NULL"""
    duck.export(query, tmp_path / "out.csv", 30)
    assert csv_rows(tmp_path / "out.csv")[1] == [
        *("-1.50", "12345678901234567890", "'-inf", "-2.5", "true", "0x4142"),
        *('["я","=1"]', "2024-01-31", "'-01:30:00", "'=1", ""),
    ]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_our_reader_reads_an_export_back(duck, tmp_path, suffix):
    query = """FROM (VALUES ('007', 'Москва, "центр"', -1.5::DOUBLE, DATE '2024-02-01', 3),
        ('010', '北京', 1234.25, DATE '2024-03-04', NULL)) t(код, 城市, amount, day, n)"""
    duck.export(query, tmp_path / f"out{suffix}", 30)
    again, first = (
        opened(tmp_path / f"out{suffix}").read("FROM out", 9, 30),
        duck.read(query, 9, 30),
    )
    assert (again.columns, again.rows) == (first.columns, first.rows)


def test_a_workbook_has_real_types(duck, tmp_path):
    cells = {
        "-5": -5,
        "'-5'": "-5",
        "'007'": "007",
        "1234.50": 1234.5,
        "999999999999999": 999999999999999,
        "1234567890123456": "1234567890123456",
        "12345678901234.56": "12345678901234.56",
        "0.33333333333333333333": pytest.approx(1 / 3),
        "'nan'::DOUBLE": "nan",
        "'-inf'::DOUBLE": "-inf",
        "true": True,
        "DATE '2024-01-31'": dt.datetime(2024, 1, 31),
        "DATE '1812-09-07'": "1812-09-07",
        "TIMESTAMP '2024-01-31 10:20:30'": dt.datetime(2024, 1, 31, 10, 20, 30),
        "TIMESTAMPTZ '2024-01-31 10:00:00+03'": dt.datetime(2024, 1, 31, 7),
        "TIME '10:20:30'": dt.time(10, 20, 30),
        "INTERVAL 26 HOUR": dt.timedelta(hours=26),
        "-INTERVAL 90 MINUTE": "-01:30:00",
        "'AB'::BLOB": "0x4142",
        "['я', NULL]": '["я", null]',
        "MAP {DATE '2024-01-31': 1}": '{"2024-01-31": 1}',
        "NULL": None,
    }
    assert values_of(duck, f"SELECT {', '.join(cells)}", tmp_path) == list(cells.values())
    row = sheet_of(duck, "SELECT 1234.50, 4600000000001, now()", tmp_path)[2]
    assert [cell.number_format for cell in row] == ["0.00", "0", 'yyyy-mm-dd hh:mm:ss "UTC"']


@pytest.mark.parametrize("role", ["superuser", "owner"])
def test_postgres_keeps_its_types_whatever_the_role(request, role, tmp_path):
    source = opened(*request.getfixturevalue(f"{role}_shop"))
    query = """SELECT 1.50, DATE '2024-01-31', TIMESTAMPTZ '2024-01-31 10:00+03', true, '', NULL,
        INTERVAL '26 hours', 'AB'::bytea, ARRAY['a"b', 'я,\\'], DATE 'infinity', '{"a": 1}'::jsonb,
        'x'::information_schema.sql_identifier"""
    assert values_of(source, query, tmp_path) == [
        *(1.5, dt.datetime(2024, 1, 31), dt.datetime(2024, 1, 31, 7), True, "", None),
        *(dt.timedelta(hours=26), "0x4142", '["a\\"b", "я,\\\\"]', "infinity", '{"a": 1}', "x"),
    ]
    assert source.read("SELECT city FROM customers WHERE id = 3", 1, 30).rows == [(None,)]


def test_a_sqlite_column_of_iso_text_becomes_dates(sqlite_shop, tmp_path):
    query = """VALUES ('2024-01-31', '2024-01-31T10:00:00+03:00', '2024-01-31', '2024-01'),
        (NULL, '2024-01-31 10:00', '2024-13-45', '2024-02')"""
    expected = [dt.datetime(2024, 1, 31), dt.datetime(2024, 1, 31, 7), "2024-01-31", "2024-01"]
    assert values_of(opened(*sqlite_shop), query, tmp_path) == expected


def test_no_text_in_a_workbook_is_a_formula_or_a_link(duck, tmp_path):
    texts = [*FORMULAS, "{=1}", "https://example.com", "<r></r></is><f>1</f><is><r></r>", "_x0041_"]
    duck.export(one_column(texts), tmp_path / "out.xlsx", 30)
    rows = CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0).to_python()
    assert [cell for (cell,) in rows] == ["=head", *texts]
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        xml = book.read("xl/worksheets/sheet1.xml")
    assert b"<f>" not in xml
    assert b"hyperlink" not in xml


def test_the_header_is_bold_and_frozen_and_the_columns_fit(duck, tmp_path):
    query = "SELECT repeat('x', 20) AS a, repeat('北', 20) AS b, repeat('x', 500) AS c"
    sheet = sheet_of(duck, query, tmp_path)
    assert sheet.freeze_panes == "A2"
    assert all(cell.font.bold for cell in sheet[1])
    assert [int(sheet.column_dimensions[name].width) for name in "ABC"] == [22, 42, 60]


def test_what_excel_cannot_hold_is_refused(duck, tmp_path):
    assert values_of(duck, "SELECT repeat('x', 32767)", tmp_path) == ["x" * 32767]
    for text in ("repeat('x', 32768)", "repeat('😀', 16384)"):
        with pytest.raises(
            QueryFailed, match=r"32,767 characters.*row 1 of the column note.*\.csv"
        ):
            duck.export(f"SELECT {text} AS note", tmp_path / "long.xlsx", 30)
    with pytest.raises(QueryFailed, match=r"1,048,575 rows.*\.csv"):
        duck.export("FROM range(1048576)", tmp_path / "long.xlsx", 30)
    assert not (tmp_path / "long.xlsx").exists()
    assert workbook.spool_rows(["n"], [[(1,)] * 1_048_575], tmp_path / "rows") == 1_048_575


def test_a_path_that_cannot_be_written_is_explained(duck, sqlite_shop, tmp_path):
    with pytest.raises(QueryFailed, match=r"\.xlsx or \.csv"):
        duck.export("SELECT 1", tmp_path / "out.xls", 30)
    for source, name in itertools.product((duck, opened(*sqlite_shop)), ("out.csv", "out.xlsx")):
        with pytest.raises(QueryFailed, match="No such file or directory"):
            source.export("SELECT 1", tmp_path / "missing" / name, 30)


def test_pivot_and_unpivot_are_queries(duck, tmp_path):
    pivot = "PIVOT sales ON quarter USING sum(amount) GROUP BY region ORDER BY region"
    assert duck.read(f"{pivot}; -- я;", 9, 30).rows == [("N", 10, 27), ("S", 53, None)]
    assert duck.read(f"WITH p AS ({pivot}) UNPIVOT p ON Q1, Q2", 9, 30).total == 3
    assert duck.export(pivot, tmp_path / "out.csv", 30) == 2
    assert csv_rows(tmp_path / "out.csv")[:2] == [["region", "Q1", "Q2"], ["N", "10", "27"]]
    assert values_of(duck, pivot, tmp_path) == ["N", 10, 27]


def test_a_pivot_opens_no_way_to_write(duck, tmp_path):
    pivot, path = "PIVOT sales ON quarter USING sum(amount)", tmp_path / "out.csv"
    for statement in (
        f"CREATE TEMP TABLE made AS {pivot}",
        f"WITH one AS (SELECT 1) INSERT INTO sales {pivot}",
        f"COPY ({pivot}) TO '{path}'",
        f"EXPLAIN ANALYZE COPY ({pivot}) TO '{path}'",
        f"WITH c AS (COPY sales TO '{path}' (USE_TMP_FILE false)) {pivot}",
        f"WITH c AS (COPY sales TO '{path}' (USE_TMP_FILE false)) SELECT 1",
        f"WITH d AS (DELETE FROM sales RETURNING *) {pivot}",
        f"SET VARIABLE v = ({pivot})",
        f"{pivot}; DROP TABLE sales",
    ):
        with pytest.raises(QueryFailed, match=r"read-only|one statement"):
            duck.read(statement, 1, 30)
        with pytest.raises(QueryFailed, match=r"read-only|one statement"):
            duck.export(statement, path, 30)
    assert not path.exists()


@pytest.mark.parametrize(
    "call",
    [
        "json_execute_serialized_sql(json_serialize_sql($a${}$a$))",
        'main."JSON_execute_serialized_sql" /* */ (json_serialize_sql($a${}$a$))',
        "query('FROM json_execute' || $b$_serialized_sql(json_serialize_sql($a${}$a$))$b$)",
    ],
)
def test_a_statement_inside_text_cannot_write_to_the_saved_file(duck, tmp_path, call):
    path = tmp_path / "out.csv"
    copy = f"WITH c AS (COPY (SELECT '=1+1') TO '{path}' (USE_TMP_FILE false)) SELECT 1"
    with pytest.raises(QueryFailed, match="could do more than read"):
        duck.export(f"FROM {call.format(copy)}", path, 30)
    assert not path.exists()


def test_a_column_may_be_named_query(duck):
    query = "WITH query AS (SELECT 'query(' AS query) SELECT max(query) FROM query"
    assert duck.read(query, 1, 30).rows == [("query(",)]

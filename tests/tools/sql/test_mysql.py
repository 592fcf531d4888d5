"""A MariaDB server that runs the model's queries itself."""

import datetime as dt
import os
import sys
import time

import openpyxl
import pytest
import sqlalchemy as sa
from langchain_core.tools import ToolException

from tests.support.mariadb import PASSWORD, MariaDB, find_mariadb
from tests.tools.calls import artifact_of
from thinkact.errors import SetupError
from thinkact.tools import sql_tools
from thinkact.tools.sql.catalog import QueryFailed
from thinkact.tools.sql.databases import mysql
from thinkact.tools.sql.files.sheet import FileOptions
from thinkact.tools.sql.missing_joins import add_missing_joins
from thinkact.tools.sql.sources import open_sources

SHOP = """
CREATE TABLE customers (id INT PRIMARY KEY, name TEXT, `Home city` VARCHAR(20), vip BIT(1));
CREATE TABLE orders (
    id INT PRIMARY KEY, customer_id INT, total DECIMAL(8, 2), day DATE,
    FOREIGN KEY (customer_id) REFERENCES customers(id)
);
CREATE TABLE log (line TEXT) ENGINE MyISAM;
CREATE SEQUENCE tickets;
INSERT INTO customers VALUES (1, 'Alder', 'Москва', 1), (2, '北京', 'Saint Petersburg', 0);
INSERT INTO orders VALUES (1, 1, 10.5, '2024-01-31'), (2, 1, 20, '2024-02-01'), (3, 2, 5, NULL);
CREATE FUNCTION logs() RETURNS INT BEGIN INSERT INTO log VALUES ('x'); RETURN 1; END;
CREATE FUNCTION tunes() RETURNS INT NO SQL BEGIN SET GLOBAL max_connections = 77; RETURN 1; END;
CREATE VIEW logging AS SELECT logs() AS one"""


@pytest.fixture(scope="module")
def server():
    if not find_mariadb():
        # In CI a missing server must not pass for green.
        (pytest.fail if os.environ.get("CI") else pytest.skip)("MariaDB is not installed")
    with MariaDB() as started:
        yield started


@pytest.fixture
def database(server):
    return server.new_database(SHOP)


@pytest.fixture
def source(server, database):
    return open_sources([server.url(database)], FileOptions())[0]


@pytest.mark.parametrize("scheme", ["mysql", "mariadb", "mysql+pymysql"])
def test_the_server_runs_the_query(server, database, scheme):
    [run_sql] = sql_tools(server.url(database, scheme))
    assert "MySQL SELECT" in run_sql.description
    assert "\"Home city\" TEXT /* 'Москва'" in run_sql.description
    query = """SELECT date_format(day, '%Y-%m') AS m, "Home city", `name`, vip, total
        FROM orders JOIN customers c ON c.id = customer_id WHERE name LIKE 'A%' ORDER BY 1;"""
    assert artifact_of(run_sql, query=query)["rows"][0] == [
        "2024-01",
        "Москва",
        "Alder",
        1,
        "10.50",
    ]


def test_a_result_says_how_to_keep_the_zeros_of_a_padded_number(server):
    script = "CREATE TABLE t (zip INT(5) ZEROFILL); INSERT INTO t VALUES (123)"
    [run_sql] = sql_tools(server.url(server.new_database(script)))
    assert "zip is ZEROFILL" in run_sql.invoke("SELECT * FROM t")
    assert artifact_of(run_sql, query="SELECT CAST(zip AS CHAR) FROM t")["rows"] == [["00123"]]


def test_mistakes_are_explained_in_sql_that_runs_there(server, database, source):
    [run_sql] = sql_tools(server.url(database))
    with pytest.raises(ToolException, match=r"The nearest: customers\.name"):
        run_sql.invoke("SELECT nme FROM customers")
    with pytest.raises(ToolException, match="there is no table order"):
        run_sql.invoke("SELECT * FROM `order`")
    query = """SELECT "name" FROM customers WHERE "Home city" = 'SaintPetersburg'"""
    better = artifact_of(run_sql, query=query)["better_query"]
    assert source.read(better, 9, 30).rows == [("北京",)]
    unjoined = 'SELECT "Home city" FROM orders WHERE total = 5'
    better = add_missing_joins(unjoined, source.dialect, source.tables)
    assert source.read(better, 9, 30).rows == [("Saint Petersburg",)]
    customers = next(table for table in source.tables if table.name == "customers")
    assert source.read(customers.select_all(1), 9, 30).rows == [(1, "Alder", "Москва", 1)]


def test_nothing_but_reading_gets_through(server, database, source, tmp_path):
    out, secret = tmp_path / "written", tmp_path / "secret"
    secret.write_text("private")
    for statement in (
        "DELETE FROM orders",
        "DROP TABLE log",
        "SELECT 1; DELETE FROM orders",
        "SET GLOBAL max_connections = 77",
        "SET STATEMENT tx_read_only = 0 FOR DELETE FROM orders",
        "ANALYZE DELETE FROM orders",
        "LOCK TABLES orders WRITE",
        "SELECT * FROM orders FOR UPDATE",
        "SELECT * FROM orders LOCK IN SHARE MODE",
        "SELECT get_lock('a', 1)",
        f"SELECT 1 INTO OUTFILE '{out}'",
        f"SELECT 1e0into dumpfile '{out}'",
        f"SELECT 1.5INTO OUTFILE '{out}'",
        f"SELECT \\NINTO OUTFILE '{out}'",
        f"SELECT 1--1 INTO OUTFILE '{out}'",
        f"SELECT 'a\\'' INTO OUTFILE '{out}' -- '",
        f'SELECT 1 AS "a\\" INTO OUTFILE \'{out}\' -- "',
        f"SELECT 1 # \r '\n INTO OUTFILE '{out}' -- '",
        f"SELECT 1 /*! INTO OUTFILE '{out}' */",
        f"SELECT 1 /*M!100000 INTO OUTFILE '{out}' */",
        "SELECT /*+ MAX_EXECUTION_TIME(0) */ 1",
        f"SELECT load_file('{secret}')",
        f"SELECT `LOAD_FILE` /**/ ('{secret}')",
        "SELECT logs()",
        "SELECT TÚNES ()",
        f'SELECT {database} . "tunes"()',
        "SELECT * FROM logging",
        "SELECT nextval(tickets)",
        "SELECT NEXT VALUE FOR tickets",
    ):
        with pytest.raises(QueryFailed, match=r"(?i)only|one statement|cannot be|comment|stray"):
            source.read(statement, 1, 30)
        with pytest.raises(QueryFailed):
            source.export(statement, tmp_path / "out.csv", 30)
    assert not out.exists()
    state = "SELECT count(*), (SELECT count(*) FROM log), nextval(tickets), @@max_connections"
    assert server.execute(f"{state} FROM orders", database) == [(3, 0, 1, 151)]


def test_refused_words_are_fine_as_text_names_and_comments(source):
    query = """/* into; */ (SELECT 'it''s; into \\' /*!' AS "update", substring('abc' FROM 2 FOR 1)
        AS last_update, replace('a', 'a', 'b') AS `lock`) # delete's
        ; -- done"""
    assert source.read(query, 1, 30).rows == [("it's; into ' /*!", "b", "b")]


def test_the_servers_settings_neither_cut_a_result_nor_hide_a_word(server, source, tmp_path):
    server.execute("SET GLOBAL sql_mode = 'NO_BACKSLASH_ESCAPES', GLOBAL sql_select_limit = 2")
    counting = "WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n + 1 FROM r WHERE n < 1500) "
    try:
        assert source.read(counting + "SELECT n FROM r", 1, 30).total == 1500
        text = f'\' INTO OUTFILE "{tmp_path}/x" -- '
        assert source.read(f"SELECT '\\{text}'", 1, 30).rows == [(text,)]
    finally:
        server.execute("SET GLOBAL sql_mode = DEFAULT, GLOBAL sql_select_limit = DEFAULT")


def test_a_slow_or_huge_query_does_not_stay_on_the_server(server, database, source, tmp_path):
    for slow in ("SELECT sleep(60)", "SELECT benchmark(1e12, md5('a'))"):
        with pytest.raises(QueryFailed, match=r"stopped after 0\.2 s"):
            source.read(slow, 1, 0.2)
    with pytest.raises(QueryFailed, match=r"stopped after 0\.2 s"):
        source.export("SELECT sleep(60)", tmp_path / "out.csv", 0.2)
    found = source.read("SELECT seq FROM seq_1_to_100000000000", 2, 200)
    assert (found.rows, found.total_is_exact) == ([(1,), (2,)], False)
    running = f"SELECT id FROM information_schema.processlist WHERE db = '{database}'"
    for _ in range(200):
        if not server.execute(running):
            break
        time.sleep(0.05)
    assert not server.execute(running)


def test_an_export_is_whole_and_typed(source, tmp_path):
    assert source.export("SELECT seq FROM seq_1_to_9000", tmp_path / "out.csv", 30) == 9000
    assert (tmp_path / "out.csv").read_text("utf-8-sig").split()[-1] == "9000"
    query = "SELECT total, day, TIME '26:00:00', '007', '=1' FROM orders WHERE id = 1"
    source.export(query, tmp_path / "out.xlsx", 30)
    row = [cell.value for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]]
    assert row == [10.5, dt.datetime(2024, 1, 31), dt.timedelta(hours=26), "007", "=1"]


def test_writing_takes_names_as_the_schema_shows_them(server, database):
    _, write_sql = sql_tools(server.url(database), writable=True)
    statement = """UPDATE customers SET name = '5%' WHERE "Home city" = 'Москва'"""
    assert write_sql.invoke(statement) == "Committed: 1 row changed."
    with pytest.raises(ToolException, match="Nothing was changed"):
        write_sql.invoke("DELETE FROM orders; DELETE FROM log")
    found = server.execute("SELECT name, (SELECT count(*) FROM orders) FROM customers", database)
    assert found == [("5%", 3), ("北京", 3)]


def test_an_account_that_can_only_select_is_enough(server, database):
    server.execute(f"GRANT SELECT ON {database}.* TO reader@'127.0.0.1' IDENTIFIED BY 'пароль'")
    [run_sql] = sql_tools(f"mysql://reader:пароль@127.0.0.1:{server.port}/{database}")
    assert artifact_of(run_sql, query="SELECT count(*) FROM orders")["rows"] == [[3]]


def test_it_joins_with_a_file(server, database, tmp_path):
    (tmp_path / "notes.csv").write_text("id,note\n2,late\n")
    [run_sql] = sql_tools(server.url(database), tmp_path / "notes.csv")
    query = "SELECT name, note FROM customers JOIN notes USING (id)"
    assert artifact_of(run_sql, query=query)["rows"] == [["北京", "late"]]


def test_a_url_that_fails_says_why_without_its_password(server, database, monkeypatch):
    url = server.url(database)
    for wrong, cause in {
        url.replace(PASSWORD, PASSWORD + "x"): "Access denied",
        url + "x": "Unknown database",
        server.url(""): "names no database",
        url + "?sslmode=require": "sslmode",
        server.url(database, "mysql+cymysql"): "install its driver",
    }.items():
        with pytest.raises(SetupError, match=cause) as caught:
            sql_tools(wrong)
        assert PASSWORD not in str(caught.value)
    monkeypatch.setitem(sys.modules, "pymysql", None)
    with pytest.raises(SetupError, match=r"pip install 'thinkact\[mysql\]'"):
        sql_tools(url)


@pytest.mark.parametrize(
    ("url", "installed", "expected"),
    [
        ("mysql:///shop", {"pymysql", "MySQLdb"}, True),
        ("mysql:///shop", {"MySQLdb"}, False),
        ("mysql:///shop?ssl_mode=REQUIRED", {"pymysql", "MySQLdb"}, False),
        ("mysql+mysqlconnector:///shop", {"pymysql"}, False),
    ],
)
def test_a_url_for_another_driver_keeps_it(monkeypatch, url, installed, expected):
    monkeypatch.setattr(mysql, "find_spec", installed.__contains__)
    assert mysql.is_for_pymysql(sa.make_url(url)) == expected

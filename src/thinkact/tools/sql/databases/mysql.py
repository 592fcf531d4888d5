"""MySQL and MariaDB, which run a checked query in a read-only transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

from thinkact.errors import SetupError
from thinkact.prompts import load_prompts
from thinkact.tools.extras import require_extra
from thinkact.tools.sql.catalog import Column, QueryFailed, Rows, TableSchema, sql_type
from thinkact.tools.sql.databases.mysql_statements import called_functions, check_is_query
from thinkact.tools.sql.databases.sqlalchemy_database import SQLAlchemyDatabase
from thinkact.tools.sql.export import export_result
from thinkact.tools.sql.fetching import Consumer, read_rows

T = TypeVar("T")

PROMPTS = load_prompts("sql")
# In these, the server would divide a statement otherwise than our check did.
_OTHER_SYNTAX_MODES = {"NO_BACKSLASH_ESCAPES", "MSSQL", "ORACLE"}
# At its default, each of these can cut a result with no error.
_WHOLE_RESULTS = "SET SESSION sql_select_limit = ~0, group_concat_max_len = 1073741824"
_WHOLE_RECURSION = "SET SESSION max_recursive_iterations = 4294967295"
_COLUMNS = """
SELECT table_name, column_name, data_type, column_key = 'PRI', LOCATE(' zerofill', column_type)
FROM information_schema.columns WHERE table_schema = DATABASE()
ORDER BY table_name, ordinal_position"""
_FOREIGN_KEYS = """
SELECT table_name, column_name, referenced_table_name, referenced_column_name,
    NULLIF(referenced_table_schema, table_schema)
FROM information_schema.key_column_usage
WHERE table_schema = DATABASE() AND referenced_table_name IS NOT NULL"""
_USERS_FUNCTIONS = (
    "SELECT routine_name FROM information_schema.routines WHERE routine_schema = DATABASE() "
    "AND routine_type = 'FUNCTION' AND routine_name IN %s"
)
_LOADED_FUNCTIONS = "SELECT name FROM mysql.func WHERE CONVERT(name USING utf8mb4) IN %s"
_LOSES_ZEROS = "is ZEROFILL, and keeps its leading zeros only with CAST(... AS CHAR)"
_ACCESS_DENIED = (1044, 1142)


def is_for_pymysql(url: sa.URL) -> bool:
    """Whether it is a URL of MySQL or MariaDB that needs no other driver."""
    if url.get_backend_name() not in ("mysql", "mariadb"):
        return False
    if "+" in url.drivername:
        return url.get_driver_name() == "pymysql"
    # To SQLAlchemy, a URL without a driver means mysqlclient, whose options are not PyMySQL's.
    has_own_options = bool(url.query.keys() - {"charset", "unix_socket", "connect_timeout"})
    return not find_spec("MySQLdb") or bool(find_spec("pymysql") and not has_own_options)


class MySQL(SQLAlchemyDatabase):
    dialect = "mysql"

    def __init__(self, url: sa.URL) -> None:
        require_extra("mysql", "A MySQL or MariaDB database")
        if not url.database:
            raise SetupError("The URL names no database. Write it as mysql://USER@HOST:PORT/NAME.")
        super().__init__(url.set(drivername=f"{url.get_backend_name()}+pymysql"))

    def refresh(self) -> None:
        """SQLAlchemy's own way needs the right SHOW VIEW, which a reader's account often lacks."""
        tables: dict[str, dict[str, Column]] = {}
        with self._connection() as connection:
            for table, name, kind, is_key, is_padded in connection.exec_driver_sql(_COLUMNS):
                caveat = _LOSES_ZEROS if is_padded else ""
                described = Column(name, sql_type(kind), bool(is_key), caveat=caveat)
                tables.setdefault(table, {})[name] = described
            for table, name, *target in connection.exec_driver_sql(_FOREIGN_KEYS):
                if column := tables.get(table, {}).get(name):
                    column.refer_to(*target)
        self.tables = [TableSchema(name, [*columns.values()]) for name, columns in tables.items()]

    def read(self, query: str, max_rows: int, seconds: float) -> Rows:
        return read_rows(partial(self._run, query), max_rows, seconds)

    def export(self, query: str, path: Path, seconds: float) -> int:
        return export_result(partial(self._run, query), path, seconds)

    def _run(self, query: str, consumer: Consumer[T]) -> T:
        from pymysql.cursors import SSCursor

        check_is_query(query)
        with self._connection() as connection:
            driver: Any = connection.connection.driver_connection
            # In other character sets, more characters end a word or begin a comment.
            driver.set_character_set("utf8mb4")
            with driver.cursor() as setup:
                _refuse_users_functions(setup, called_functions(query))
                # The server's own limit is for when we are gone, or cannot connect to stop it.
                _prepare_session(setup, consumer.total_seconds + 1)
                # Under SERIALIZABLE, reading a row would lock it.
                setup.execute("ROLLBACK")
                setup.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                setup.execute("START TRANSACTION READ ONLY")
            cursor = driver.cursor(SSCursor)
            try:
                with consumer.limits(partial(self._stop_query, driver.thread_id())):
                    cursor.execute(query)
                    return consumer.consume(cursor)
            finally:
                # Closing the cursor, or a rollback, would first read every row that is left.
                connection.invalidate()

    def _stop_query(self, thread_id: int) -> None:
        with self._connection() as connection:
            connection.exec_driver_sql(f"KILL QUERY {thread_id}")

    def _execute(self, connection: sa.Connection, statement: str, seconds: float) -> int:
        driver: Any = connection.connection.driver_connection
        with driver.cursor() as setup:
            _prepare_session(setup, seconds)
        return super()._execute(connection, statement, seconds)

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        from pymysql.constants import FIELD_TYPE

        with super()._connection() as connection:
            driver: Any = connection.connection.driver_connection
            # BIT(1) is a common type for yes or no, and would come as bytes.
            driver.decoders[FIELD_TYPE.BIT] = int.from_bytes
            yield connection

    def _message(self, error: BaseException) -> str:
        return str(error.args[-1] if error.args else error)  # The first is a number.


def _prepare_session(cursor: Any, seconds: float) -> None:
    cursor.execute("SELECT @@sql_mode, version()")
    mode, version = cursor.fetchone()
    # The schema is shown with names in double quotes, which would otherwise be read as text.
    modes = {*filter(None, mode.split(",")), "ANSI_QUOTES"} - _OTHER_SYNTAX_MODES
    cursor.execute("SET SESSION sql_mode = %s", [",".join(modes)])
    cursor.execute(_WHOLE_RESULTS)
    if "MariaDB" in version:
        cursor.execute(_WHOLE_RECURSION)
        cursor.execute("SET SESSION max_statement_time = %s", [seconds])
    else:
        cursor.execute("SET SESSION max_execution_time = %s", [round(seconds * 1000)])


def _refuse_users_functions(cursor: Any, names: set[str]) -> None:
    """A stored or a loaded function can write a file or change a setting, whatever it declares."""
    for lookup in (_USERS_FUNCTIONS, _LOADED_FUNCTIONS) if names else ():
        try:
            cursor.execute(lookup, [sorted(names)])
        except cursor.connection.OperationalError as error:
            if error.args[0] not in _ACCESS_DENIED:
                raise
        else:
            if found := cursor.fetchone():
                raise QueryFailed(PROMPTS["refused_function"].format(name=found[0]))

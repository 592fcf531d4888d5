"""Opening SQLite or Postgres, transactions on it, and its errors in plain words."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from thinkact.errors import JournalError, SetupError, missing_extra
from thinkact.journal.sql import Sql
from thinkact.journal.tables import FORMAT, VERSION_TABLE
from thinkact.text import one_line, without_secrets

_BUSY_SECONDS = 30
_CONNECTIONS = 12
_CHECKED_ON_OPENING_BYTES = 32_000_000
_SMALLEST_DATABASE_BYTES = 512
_FOREIGN = "is some other file, not a thinkact journal, and was left as it is. Choose another path."
_MIGRATION_LOCK = 0x7468696E6B616374
# Alembic keeps the running migration in globals.
_migrating = threading.Lock()


class Damaged(Exception):
    """Stored bytes are missing, or are not the ones that were written."""


_TROUBLES = (sa.exc.DBAPIError, sa.exc.TimeoutError, OSError, Damaged)


class Database:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        text = os.fspath(location)
        self.label = without_secrets(text)
        self.path: Path | None = None
        self._is_damaged = False
        self._kept_writer: sa.PoolProxiedConnection | None = None
        self._one_writer: AbstractContextManager[Any] = nullcontext()
        if text.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
            self.engine = _postgres_engine(text)
        elif ("://" in text and not text.startswith("sqlite:///")) or text in ("", ":memory:"):
            raise SetupError(
                f"A journal is a file path or a postgresql:// URL, not {self.label!r}."
            )
        else:
            self.path = Path(text.removeprefix("sqlite:///")).expanduser().resolve()
            self.engine = _sqlite_engine(self.path)
            # SQLite's own waiting sleeps in long steps.
            self._one_writer = threading.Lock()
        self._snapshot = "BEGIN" if self.path else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        self._driver_error: type[Exception] = self.engine.dialect.loaded_dbapi.Error
        try:
            self._prepare()
        except BaseException:
            self.engine.dispose()
            raise

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """One snapshot, so that nothing can be deleted between two queries."""
        with self.explained(), self.engine.connect() as connection:
            connection.exec_driver_sql(self._snapshot)
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self.explained(), self._one_writer, self.engine.begin() as connection:
            self._begin_writing(self.sql(connection))
            yield connection

    def sql(self, connection: sa.Connection) -> Sql:
        return Sql(connection.connection, is_sqlite=self.path is not None)

    @contextmanager
    def reading_directly(self) -> Iterator[Sql]:
        with self.explained(), self._borrowed() as link:
            sql = Sql(link, is_sqlite=self.path is not None)
            sql.rows(self._snapshot)
            yield sql

    @contextmanager
    def writing_directly(self) -> Iterator[Sql]:
        with self.explained(), self._one_writer, self._writer() as link:
            sql = Sql(link, is_sqlite=self.path is not None)
            try:
                self._begin_writing(sql)
                yield sql
                link.commit()
            except BaseException:
                with suppress(self._driver_error):
                    link.rollback()
                raise

    def close(self) -> None:
        with self._one_writer:
            if link := self._kept_writer:
                self._kept_writer = None
                link.close()
        self.engine.dispose()

    def _writer(self) -> AbstractContextManager[Any]:
        if not self.path:
            return self._borrowed()
        # SQLite drops a connection's page cache whenever another one has written.
        self._kept_writer = self._kept_writer or self.engine.raw_connection()
        return nullcontext(self._kept_writer.dbapi_connection)

    @contextmanager
    def _borrowed(self) -> Iterator[Any]:
        with closing(self.engine.raw_connection()) as link:
            try:
                yield link
            except self._driver_error:
                link.invalidate()  # The pool has not seen the error, and the link may be dead.
                raise

    def _begin_writing(self, sql: Sql) -> None:
        if self._is_damaged:
            raise Damaged("it is not written to any more")
        if self.path:
            sql.rows("BEGIN IMMEDIATE")

    def end_idle_transactions_after(self, seconds: float) -> None:
        """On Postgres, where a frozen process would otherwise keep its rows locked."""
        limit = f"SET idle_in_transaction_session_timeout = {round(seconds * 1000)}"

        @sa.event.listens_for(self.engine, "connect")
        def set_limit(link: Any, _: Any) -> None:
            link.execute(limit)
            link.commit()

        self.engine.dispose()

    def checked_format(self, connection: sa.Connection) -> str:
        version: str | None = connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}"))
        if version is None:
            raise Damaged("its format number is missing")
        if not version.isdecimal() or int(version) > int(FORMAT):
            raise JournalError(
                f"The journal {self.label} has format {version}, which is newer than this "
                f"thinkact's ({FORMAT}), and was left as it is. Upgrade thinkact."
            )
        return version

    def empty_log(self, *, wait: bool) -> None:
        """Fold SQLite's write-ahead log into the file. Deleted text lingers in the log."""
        if not self.path or self._is_damaged:
            return
        with suppress(JournalError), self.explained(), self.engine.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000 * wait}")
            try:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (*_TROUBLES, self._driver_error) as error:
            cause = getattr(error, "orig", None) or error
            raise JournalError(f"The journal {self.label} {self._trouble(cause)}") from cause

    def _trouble(self, cause: BaseException) -> str:
        code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None) or ""
        said = one_line(without_secrets(str(cause)), 200).rstrip(".")
        if code == "SQLITE_NOTADB":
            return _FOREIGN
        is_broken = code.startswith(("SQLITE_CORRUPT", "XX00", "42P01")) or "no such table" in said
        if is_broken or isinstance(cause, Damaged):
            self._is_damaged = self.path is not None
            return f"is damaged ({said}). Restore it from a backup, or choose another journal."
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "53100")) or "No space left" in said:
            return (
                f"cannot be written: the disk is full or failing ({said}). What it held is safe; "
                "free some space and resume."
            )
        if self.path:
            return f"cannot be used: {said}. Check its path and permissions."
        return f"cannot be used: {said}. Check the URL, and that the server is running."

    def _prepare(self) -> None:
        if self.path:
            self._make_file(self.path)
        with self.reading() as connection:
            version = self._version(connection)
            if self.path and self.path.stat().st_size < _CHECKED_ON_OPENING_BYTES:
                verdict = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()
                if verdict != "ok":
                    raise Damaged(verdict)
            if self.path and version is None:
                self.path.chmod(0o600)  # Before there is a log, which takes the file's mode.
        if self.path:
            self._use_write_ahead_log()
        if version != FORMAT:
            self._migrate()

    def _make_file(self, path: Path) -> None:
        with self.explained():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError):
                path.touch(mode=0o600, exist_ok=False)
            # SQLite takes a file of one byte for an empty one, and writes over it.
            if not path.is_file() or 0 < path.stat().st_size < _SMALLEST_DATABASE_BYTES:
                raise JournalError(f"The journal {self.label} {_FOREIGN}")

    def _version(self, connection: sa.Connection) -> str | None:
        tables = sa.inspect(connection).get_table_names()
        if VERSION_TABLE not in tables:
            # Postgres may be shared with an application; a file is ours alone.
            if self.path and tables:
                raise JournalError(
                    f"The file {self.label} is another program's database, not a thinkact "
                    "journal, and was left as it is. Choose another path."
                )
            return None
        return self.checked_format(connection)

    def _use_write_ahead_log(self) -> None:
        deadline = time.monotonic() + _BUSY_SECONDS
        with self.explained(), self.engine.connect() as connection:
            while True:
                try:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                    return
                except sa.exc.OperationalError as error:
                    # This switch does not wait for other processes that are opening the file.
                    if "locked" not in str(error) or time.monotonic() > deadline:
                        raise
                    time.sleep(0.02)

    def _migrate(self) -> None:
        from alembic import command, config

        with _migrating, self.writing() as connection:
            if not self.path:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            if self._version(connection) == FORMAT:
                return  # Another process was first.
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "thinkact.journal:migrations")
            command.upgrade(settings, "head")


def _sqlite_engine(path: Path) -> sa.Engine:
    def connect() -> sqlite3.Connection:
        # mode=rw: a journal that was deleted under us is an error, not a new, empty file.
        connection = sqlite3.connect(
            f"{path.as_uri()}?mode=rw",
            uri=True,
            timeout=_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        # A small log that is written over, since syncing a file that grows costs more.
        connection.execute("PRAGMA wal_autocheckpoint = 100")
        return connection

    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool)


def _postgres_engine(url: str) -> sa.Engine:
    if not find_spec("psycopg"):
        raise missing_extra("A Postgres journal", "postgres")
    try:
        parsed = sa.make_url(url).set(drivername="postgresql+psycopg")
    except (sa.exc.ArgumentError, ValueError):
        raise SetupError(
            "The journal's URL is malformed. Write it as postgresql://USER:PASSWORD@HOST/DATABASE."
        ) from None
    options = {
        "connect_timeout": parsed.query.get("connect_timeout", 10),
        "client_encoding": "utf8",
    }
    return sa.create_engine(
        parsed, pool_size=_CONNECTIONS, max_overflow=0, pool_pre_ping=True, connect_args=options
    )

"""Opening SQLite or Postgres, transactions on it, and its errors in plain words."""

import os
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from thinkact.errors import FormatChanged, JournalError, SetupError
from thinkact.journal.engines import BUSY_SECONDS, keeps_sessions, postgres_engine, sqlite_engine
from thinkact.journal.files import open_journals
from thinkact.journal.group_commit import SqliteWriter
from thinkact.journal.sql import Sql
from thinkact.journal.tables import FORMAT, VERSION_TABLE
from thinkact.text import one_line, without_secrets
from thinkact.urls import masked_url

_MAX_CHECKED_BYTES = 32_000_000
_MIN_DATABASE_BYTES = 512
_FOREIGN = "is some other file, not a thinkact journal, and was left as it is. Choose another path."
_POOLED = (
    "is behind a pooler in transaction or statement mode, where its locks would not hold. "
    "Set PgBouncer's pool_mode to session, or connect to Postgres directly."
)
# A URL that lacks a slash, or libpq's "host=... password=...".
_MEANT_FOR_POSTGRES = re.compile(r"(?i)postgres(ql)?:(?!//)|(host|port|dbname|user|password)=.*=")
_MIGRATION_LOCK = 0x7468696E6B616374
_STORED_FORMAT = sa.text(f"SELECT version_num FROM {VERSION_TABLE}")
_OLDER_FORMATS = [str(number) for number in range(1, int(FORMAT))]
# Alembic keeps the running migration in globals.
_migrating = threading.Lock()


class DamagedData(Exception):
    """Stored bytes are missing, or are not the ones that were written."""


_STORAGE_ERRORS = (sa.exc.DBAPIError, sa.exc.TimeoutError, OSError, DamagedData)


def file_of(location: str) -> Path | None:
    """The SQLite file that a journal's location names, or None if that is a Postgres URL."""
    if location.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        return None
    forms = "A journal is a file path or a postgresql:// URL"
    if _MEANT_FOR_POSTGRES.match(location):  # It may hold a password, so it is not repeated.
        raise SetupError(f"{forms}. Write it as postgresql://USER:PASSWORD@HOST/DATABASE.")
    path = location.removeprefix("sqlite:///")
    if "://" in path or location in ("", ":memory:"):
        raise SetupError(f"{forms}, not {masked_url(location)!r}.")
    return Path(path).expanduser().resolve()


class Database:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        text = os.fspath(location)
        self.label = masked_url(text)
        self.path = file_of(text)
        self._is_damaged = False
        self._sqlite_writer: SqliteWriter | None = None
        self._sql_class = Sql
        if self.path:
            self.engine = sqlite_engine(self.path)
            open_journals[self] = self.path
            self._sqlite_writer = SqliteWriter(self.engine)
        else:
            self.engine = postgres_engine(text)
            from thinkact.journal.postgres_sql import PostgresSql  # It needs the extra.

            self._sql_class = PostgresSql
        self._snapshot = "BEGIN" if self.path else "BEGIN ISOLATION LEVEL REPEATABLE READ"
        self._driver_error: type[Exception] = self.engine.dialect.loaded_dbapi.Error
        try:
            self._check_and_migrate()
        except BaseException:
            self.engine.dispose()
            raise

    def rows(self, query: sa.Executable) -> Sequence[Any]:
        # One statement reads from one snapshot, so it needs no transaction.
        with self.translating_errors(), self.engine.connect() as connection:
            return connection.execute(query).all()

    def scalar(self, query: sa.Executable) -> Any:
        return next((row[0] for row in self.rows(query)), None)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Read from one snapshot, so that nothing can be deleted between two queries."""
        # It ends in a commit, since psycopg drops its prepared statements at a rollback.
        with self.translating_errors(), self.engine.begin() as connection:
            connection.exec_driver_sql(self._snapshot)
            yield connection

    @contextmanager
    def writing(self, *, migrates: bool = False) -> Iterator[sa.Connection]:
        turn = self._sqlite_writer.paused() if self._sqlite_writer else nullcontext()
        with self.translating_errors(), turn, self.engine.begin() as connection:
            self._check_not_damaged()
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.path else "BEGIN")
            if not migrates:
                self.require_format(connection.scalar(_STORED_FORMAT))
            yield connection

    def sql(self, connection: sa.Connection) -> Sql:
        return self._sql_class(connection.connection.driver_connection)

    def rows_directly(self, query: str, *values: Any) -> list[Any]:
        """Like `rows`, but on the driver itself, which is faster. So are the next two."""
        with self.translating_errors(), self._pooled_connection() as connection:
            return self._sql_class(connection).rows(query, *values)

    @contextmanager
    def reading_directly(self) -> Iterator[Sql]:
        with self.translating_errors(), self._pooled_connection() as connection:
            sql = self._sql_class(connection)
            sql.rows(self._snapshot)
            yield sql
            connection.commit()

    @contextmanager
    def writing_directly(self) -> Iterator[Sql]:
        with self.translating_errors():
            self._check_not_damaged()
            writer = self._sqlite_writer
            with writer.transaction() if writer else self._postgres_transaction() as sql:
                yield sql

    def close(self) -> None:
        if self._sqlite_writer:
            self._sqlite_writer.close()
        self.engine.dispose()

    @contextmanager
    def _postgres_transaction(self) -> Iterator[Sql]:
        from thinkact.journal.postgres_sql import JoinedWrites

        with self._pooled_connection() as connection:
            sql = JoinedWrites(connection)
            sql.rows("BEGIN")
            yield sql
            sql.send()
            connection.commit()

    @contextmanager
    def _pooled_connection(self) -> Iterator[Any]:
        """The driver's own. The pool rolls back what is not committed."""
        with closing(self.engine.raw_connection()) as connection:
            try:
                yield connection.driver_connection
            except self._driver_error:
                connection.invalidate()  # The pool has not seen the error, which may be fatal.
                raise

    def _check_not_damaged(self) -> None:
        if self._is_damaged:
            raise DamagedData("it is not written to any more")

    def end_idle_transactions_after(self, seconds: float) -> None:
        """Have Postgres end idle transactions, or a frozen process would keep its rows locked."""
        limit = f"SET idle_in_transaction_session_timeout = {round(seconds * 1000)}"

        @sa.event.listens_for(self.engine, "connect")
        def set_limit(connection: Any, _: Any) -> None:
            connection.execute(limit)

        self.engine.dispose()

    def check_format(self) -> None:
        """Raise FormatChanged if the journal was upgraded or replaced since it was opened."""
        self.require_format(self.scalar(_STORED_FORMAT))

    def require_format(self, version: str | None) -> None:
        if version is None:
            raise DamagedData("its format number is missing")
        if version in _OLDER_FORMATS:
            raise FormatChanged(f"The journal {self.label} was replaced while in use. Restart.")
        if version != FORMAT:
            raise FormatChanged(
                f"The journal {self.label} has format {version}, which is newer than this "
                f"thinkact's ({FORMAT}), and was left as it is. Upgrade thinkact."
            )

    def truncate_wal(self, *, wait: bool) -> None:
        """Fold SQLite's write-ahead log into the file. Deleted text lingers in the log."""
        if not self.path or self._is_damaged:
            return
        busy_ms = BUSY_SECONDS * 1000
        with suppress(JournalError), self.translating_errors(), self.engine.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {busy_ms if wait else 0}")
            try:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {busy_ms}")

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        """Turn an error of the database or the disk into a JournalError that names the fix."""
        try:
            yield
        except (*_STORAGE_ERRORS, self._driver_error) as error:
            cause = getattr(error, "orig", None) or error
            raise JournalError(f"The journal {self.label} {self._describe(cause)}") from cause

    def _describe(self, cause: BaseException) -> str:
        code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None) or ""
        reason = one_line(without_secrets(str(cause)), 200).rstrip(".")
        if code == "SQLITE_NOTADB":
            return _FOREIGN
        if "statement pooling mode" in reason:
            return _POOLED
        is_corrupt = code.startswith(("SQLITE_CORRUPT", "XX00", "42P01"))
        if is_corrupt or "no such table" in reason or isinstance(cause, DamagedData):
            self._is_damaged = self.path is not None
            return f"is damaged ({reason}). Restore it from a backup, or choose another journal."
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "53100")) or "No space left" in reason:
            return (
                f"cannot be written: the disk is full or failing ({reason}). What it held is safe; "
                "free some space and resume."
            )
        if self.path:
            return f"cannot be used: {reason}. Check its path and permissions."
        return f"cannot be used: {reason}. Check the URL, and that the server is running."

    def _check_and_migrate(self) -> None:
        if self.path:
            self._make_file(self.path)
        with self.translating_errors():
            if not self.path and not keeps_sessions(self.engine):
                raise JournalError(f"The journal {self.label} {_POOLED}")
        with self.reading() as connection:
            version = self._version(connection)
            if self.path and self.path.stat().st_size < _MAX_CHECKED_BYTES:
                verdict = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()
                if verdict != "ok":
                    raise DamagedData(verdict)
            if self.path and version is None:
                self.path.chmod(0o600)  # Before there is a log, which takes the file's mode.
        if self.path:
            self._use_write_ahead_log()
        if version != FORMAT:
            self._migrate()

    def _make_file(self, path: Path) -> None:
        with self.translating_errors():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError):
                path.touch(mode=0o600, exist_ok=False)
            # SQLite takes a file of one byte for an empty one, and writes over it.
            if not path.is_file() or 0 < path.stat().st_size < _MIN_DATABASE_BYTES:
                raise JournalError(f"The journal {self.label} {_FOREIGN}")

    def _version(self, connection: sa.Connection) -> str | None:
        tables = sa.inspect(connection).get_table_names()
        if VERSION_TABLE in tables:
            version: str | None = connection.scalar(_STORED_FORMAT)
            if version not in _OLDER_FORMATS:
                self.require_format(version)
            return version
        # Postgres may be shared with an application; a file is ours alone.
        if self.path and tables:
            raise JournalError(
                f"The file {self.label} is another program's database, not a thinkact "
                "journal, and was left as it is. Choose another path."
            )
        return None

    def _use_write_ahead_log(self) -> None:
        deadline = time.monotonic() + BUSY_SECONDS
        with self.translating_errors(), self.engine.connect() as connection:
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

        with _migrating, self.writing(migrates=True) as connection:
            if not self.path:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            if self._version(connection) == FORMAT:
                return  # Another process was first.
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "thinkact.journal:migrations")
            command.upgrade(settings, "head")

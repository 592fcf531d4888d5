"""A throwaway MariaDB server on loopback."""

import os
import shutil
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import pymysql
from pymysql.constants import CLIENT

from tests.support.postgres import free_port

PASSWORD = "hunter2-of-the-clerk"


def find_mariadb():
    return shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")


class MariaDB:
    """Its account `clerk` has every right, so that only our own guards refuse a statement."""

    def __init__(self):
        self.port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="thinkact-mariadb-"))

    def __enter__(self):
        options = ["--no-defaults", f"--datadir={self._folder / 'data'}", "--skip-name-resolve"]
        options += ["--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"]
        options += ["--user=root"] if os.geteuid() == 0 else []
        install = ["mariadb-install-db", *options, "--auth-root-authentication-method=normal"]
        subprocess.run([*install, "--skip-test-db"], check=True, capture_output=True)
        options += ["--bind-address=127.0.0.1", f"--port={self.port}"]
        options += [f"--socket={self._folder / 'socket'}", f"--log-error={self._folder / 'log'}"]
        self._process = subprocess.Popen([find_mariadb(), *options], stderr=subprocess.DEVNULL)
        while not self._is_up():
            assert self._process.poll() is None, (self._folder / "log").read_text()
            time.sleep(0.05)
        self.execute(f"GRANT ALL ON *.* TO clerk@'127.0.0.1' IDENTIFIED BY '{PASSWORD}'")
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def execute(self, script, database=None):
        """Run statements as the administrator, and return the rows of the last."""
        address = {"host": "127.0.0.1", "port": self.port, "user": "root", "database": database}
        with pymysql.connect(**address, autocommit=True, client_flag=CLIENT.MULTI_STATEMENTS) as db:
            cursor = db.cursor()
            cursor.execute(script)
            while cursor.nextset():
                pass
            return list(cursor.fetchall())

    def new_database(self, script):
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} CHARACTER SET utf8mb4; USE {name}; {script}")
        return name

    def url(self, database, scheme="mysql"):
        return f"{scheme}://clerk:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def _is_up(self):
        try:
            return bool(self.execute("SELECT 1"))
        except pymysql.OperationalError:
            return False

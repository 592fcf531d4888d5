"""A throwaway Postgres server on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

# Postgres refuses to run as root.
_USER = "postgres" if os.geteuid() == 0 else None


def find_programs():
    """The folder that holds initdb and pg_ctl, or None."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = shutil.which("initdb") or (debian[-1] if debian else None)
    return found and Path(found).resolve().parent


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def free_port():
    """A port that the system gives to nobody else for a minute, but that a server can ask for."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            listener.accept()[0].close()  # The side that closes first stays in TIME_WAIT.
    return address[1]


class Postgres:
    def __init__(self, *, waits_for_disk=False):
        # Autovacuum would visit each of the tests' hundreds of databases once a minute.
        self._settings = "" if waits_for_disk else "-c fsync=off -c autovacuum=off"
        self.port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="thinkact-postgres-"))

    def __enter__(self):
        if _USER:
            shutil.chown(self._folder, _USER)
        self._run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder} {self._settings}"
        self._run("pg_ctl", "start", "--wait", "-o", options, "-l", self._folder / "log")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def restart(self):
        self.stop()
        self.start()

    @property
    def pid(self):
        return int((self._folder / "data" / "postmaster.pid").read_text().split()[0])

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def new_database(self, copy_of=None):
        """The URL of an empty database, or of a copy of the one at the URL `copy_of`."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            template = copy_of.rpartition("/")[2] if copy_of else "template1"
            # By default the copy goes into the log too, which each restart would replay.
            strategy = "STRATEGY file_copy" if connection.info.server_version >= 150000 else ""
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template} {strategy}")
        return self.url(name)

    def _run(self, program, *arguments):
        command = [find_programs() / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=_USER, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)

    @contextmanager
    def pooled(self, url, pool_mode, **settings):
        """The URL of the same database, behind a PgBouncer of its own."""
        port, database = free_port(), url.rpartition("/")[2]
        own = {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": ""}
        settings |= {**own, "auth_type": "any", "pool_mode": pool_mode}
        lines = ["[databases]", f"{database} = host=127.0.0.1 port={self.port} user=postgres"]
        lines += ["[pgbouncer]", *(f"{name} = {value}" for name, value in settings.items())]
        config = self._folder / f"pgbouncer-{port}.ini"
        config.write_text("\n".join(lines) + "\n")
        with subprocess.Popen([find_pgbouncer(), "--quiet", config], user=_USER) as pooler:
            try:
                while not _is_listening(port):
                    assert pooler.poll() is None, "PgBouncer did not start"
                    time.sleep(0.01)
                yield f"postgresql://postgres@127.0.0.1:{port}/{database}"
            finally:
                pooler.kill()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

"""A private PostgreSQL server, from the programs installed on this machine."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.harness import free_port

_THROWAWAY = " -c fsync=off -c autovacuum=off -c wal_level=minimal -c max_wal_senders=0"


def find_programs():
    """The folder that holds initdb and pg_ctl, or None."""
    on_path = shutil.which("initdb")
    in_debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    return Path(on_path).resolve().parent if on_path else in_debian[-1].parent if in_debian else None


class PostgresServer:
    """`durable` keeps fsync on, which benchmarks and fault runs need and other tests do not.

    Its databases are thrown away, unless it is given a folder to keep them in.
    """

    def __init__(self, durable=False, kept_in=None):
        self._programs, self._durable, self._kept = find_programs(), durable, kept_in is not None
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        self._folder = Path(kept_in or tempfile.mkdtemp(prefix="postbell-postgres-"))
        self._numbers = itertools.count()
        self.port = free_port()

    def __enter__(self):
        self._folder.mkdir(exist_ok=True)
        if self._user:
            shutil.chown(self._folder, self._user)
        if not (self._folder / "data").exists():
            self._run("initdb", "-U", "postbell", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()
        return self

    def __exit__(self, *exception):
        if self._kept:
            self._run("pg_ctl", "stop", "-w", "-t", "600", "-m", "fast")
        else:
            self.stop(check=False)
            shutil.rmtree(self._folder, ignore_errors=True)

    def start(self):
        options = f"-p {self.port} -k '' -h 127.0.0.1" + ("" if self._durable else _THROWAWAY)
        self._run("pg_ctl", "start", "-w", "-l", str(self._folder / "log"), "-o", options)

    def stop(self, check=True):
        """As a crash would: no checkpoint, and no goodbye to clients."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate", check=check)

    def url(self, name="postgres"):
        return f"postgresql://postbell@127.0.0.1:{self.port}/{name}"

    def execute(self, sql, database="postgres"):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def new_database(self, template="template0"):
        name = f"team_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    def drop(self, url):
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _run(self, program, *args, check=True):
        command = [self._programs / program, "-D", self._folder / "data", *args]
        done = subprocess.run(command, user=self._user, cwd=self._folder, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stdout + done.stderr

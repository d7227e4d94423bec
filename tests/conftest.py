import functools
import gc
import io
import os
import shutil
import sys
from pathlib import Path

import pytest

from postbell.store import sqlite
from tests.command_line import run_command
from tests.harness import HubProcess, ThreadHub
from tests.postgres import PostgresServer, find_programs
from tests.spare_stores import SpareStore, migrate_empty_files_once


def pytest_configure():
    # No test cuts the power, so hubs on a thread need not wait for the disk. Hubs started as processes still do.
    sqlite._PRAGMAS = (*sqlite._PRAGMAS, "synchronous = OFF")
    os.fsync = os.fstat
    gc.set_threshold(50_000, 20, 20)
    migrate_empty_files_once()
    # Scripted agents run `python3`, and a version manager's shim takes several times as long to start as Python does.
    if Path(shutil.which("python3") or "").parent.name == "shims":
        os.environ["PATH"] = f"{Path(sys.executable).resolve().parent}{os.pathsep}{os.environ['PATH']}"


def pytest_collection_finish():
    """The modules and the collected tests live to the end, and each full collection would scan them again."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With NO_SKIPS set, as in CI, a test that cannot run fails."""
    report = yield
    if report.skipped and os.environ.get("NO_SKIPS") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"Skipped, and NO_SKIPS is set: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _own_home(monkeypatch, tmp_path):
    """No test can reach the hub, the token, the keyboard or the desktop of whoever runs the suite."""
    for name in [name for name in os.environ if name.startswith("POSTBELL_") and "_TEST_" not in name]:
        monkeypatch.delenv(name)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO()))
    monkeypatch.setenv("POSTBELL_HOME", str(tmp_path / "home"))
    for name in ("PYTHONDONTWRITEBYTECODE", "DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cli(capsys):
    """cli(*words, token=None, database=None, code=0) runs a command in this process, and checks its exit code."""
    return functools.partial(run_command, capsys)


@pytest.fixture(scope="session")
def postgres():
    if find_programs() is None:
        pytest.skip("PostgreSQL's server is not installed (initdb was not found)")
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def spare_store(postgres):
    return SpareStore(postgres)


@pytest.fixture
def postgres_store(spare_store):
    """The URL of an empty PostgreSQL store that is migrated already."""
    with spare_store.lent() as url:
        yield url


@pytest.fixture
def database():
    """The store's URL; None is SQLite in the home. tests/hub runs on both."""


@pytest.fixture
def make_hub(tmp_path, database):
    """make_hub(agents=None, now=None, **settings) starts a ThreadHub in POSTBELL_HOME."""
    hubs = []

    def make(home=tmp_path / "home", **options):
        hubs.append(ThreadHub(home, **{"database": database, **options}))
        return hubs[-1].start()

    yield make
    for hub in hubs:
        hub.stop()


@pytest.fixture
def hub(make_hub):
    return make_hub()


@pytest.fixture
def start_hub(tmp_path, database):
    """start_hub(*flags, **settings) starts `postbell up` as a process in POSTBELL_HOME."""
    hubs = []

    def start(*args, home=tmp_path / "home", **settings):
        hubs.append(HubProcess(home, *args, **{"database": database, **settings}))
        return hubs[-1].start()

    yield start
    for hub in hubs:
        hub.stop()

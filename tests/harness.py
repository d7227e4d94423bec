"""Real hubs for tests and benchmarks: one on a thread with a clock that can be moved, and one as a process."""

import asyncio
import contextlib
import functools
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import uvloop

from postbell.client import Client
from postbell.wire.audit import AuditQuery
from postbell.wire.errors import PostbellError, Unavailable

POSTBELL = [sys.executable, "-m", "postbell"]


def eventually(check, timeout=30, pause=None):
    """Poll until `check` returns something true, and return that. With no `pause`, it slows as time passes."""
    began = time.monotonic()
    while not (result := check()):
        if (waited := time.monotonic() - began) > timeout:
            raise AssertionError(f"still {result!r} after {timeout} s")
        time.sleep(pause or min(max(0.02, waited / 8), 0.25))
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def clean_environment(**variables):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("POSTBELL_")}
    kept.pop("PYTHONDONTWRITEBYTECODE", None)
    return kept | {name: str(value) for name, value in variables.items()}


def files_holding(folder, text):
    """Searched by another process: closing a store's file in this one would drop the hub's locks on it."""
    return subprocess.run(["grep", "-rlaF", text, folder], capture_output=True, text=True).stdout.split()


class Team:
    """What a test does with a hub, however it is run."""

    home: Path
    url: str

    @property
    def owner_token(self):
        return (self.home / "owner.token").read_text().strip()

    @functools.cached_property
    def owner(self):
        return self.client(self.owner_token)

    def client(self, token, **options):
        client = Client(self.url, token, **options)
        client.token = token
        return client

    def session(self, member, kind="main", **options):
        """A client for a new session, with its `token` and `session_id`."""
        opened = self.owner.sessions.open(member, kind, **options)
        client = self.client(opened.token)
        client.session_id = opened.id
        return client

    def agent(self, name):
        """Add an agent, and return a client for a main session of it."""
        self.owner.members.add(name)
        return self.session(name)

    def human(self, name, admin=False):
        self.owner.members.add(name, "human", admin=admin)
        return self.session(name)

    def delivery(self, message_id, to=None):
        return next(row for row in self.owner.show(message_id).deliveries if to in (None, row.to))

    def events(self, **filters):
        return self.owner.audit.list(AuditQuery(limit=1000, notes=True, **filters)).items

    def http(self, method, path, body=None, token=None, headers=None):
        """One raw request, as the owner unless `token` says otherwise ("" for none). No redirect is followed."""
        token = self.owner_token if token is None else token
        headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
        with contextlib.closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=60)) as connection:
            connection.request(method, path, body if isinstance(body, bytes | None) else json.dumps(body), headers)
            response = connection.getresponse()
            content = response.read()
        is_json = response.getheader("Content-Type", "").partition(";")[0].endswith(("/json", "+json"))
        return SimpleNamespace(
            status=response.status,
            headers=response.headers,
            body=content,
            json=json.loads(content) if is_json else None,
        )

    def environment(self, token=None, **variables):
        """For a child process: this hub, and the owner unless `token` is given."""
        variables = {"POSTBELL_HOME": self.home, "POSTBELL_URL": self.url, **variables}
        return clean_environment(**variables, **({"POSTBELL_TOKEN": token} if token else {}))

    def cli(self, *args, token=None, input="", cwd=None, **variables):
        """Run the real command, and return the finished process."""
        command, env = [*POSTBELL, *map(str, args)], self.environment(token, **variables)
        return subprocess.run(command, env=env, input=input, cwd=cwd, capture_output=True, text=True, timeout=90)


@functools.cache
def _empty_store():
    from postbell.store import schema
    from postbell.store.sqlite import SQLite

    folder = tempfile.TemporaryDirectory()
    schema.upgrade(SQLite(Path(folder.name) / "postbell.db"))
    return folder


class ThreadHub(Team):
    """The whole server on a thread of this process. `agents` is a folder for its runner; without it none runs.

    Its clock is real time plus an offset, or stands still at `now` if that is given. Other keywords are settings.
    """

    def __init__(self, home, *, agents=None, now=None, **settings):
        self.home, self.agents, self.settings = Path(home), agents, settings
        self._frozen, self._offset, self._port, self._thread = now, 0.0, 0, None

    def now(self):
        return (self._frozen or time.time()) + self._offset

    def start(self):
        from postbell.compose.home import Home
        from postbell.compose.serving import serving
        from postbell.hub.core.settings import Settings

        self.home.mkdir(parents=True, exist_ok=True)
        if not self.settings.get("database") and not (self.home / "postbell.db").exists():
            shutil.copy(Path(_empty_store().name) / "postbell.db", self.home)
        started = Future()

        async def serve():
            self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
            home = Home(self.home, Settings(**self.settings))
            try:
                async with serving(home, "127.0.0.1", self._port, self.agents, self.now) as served:
                    started.set_result(served)
                    await self._stop.wait()
            except Exception as error:
                started.set_exception(error)

        self._thread = threading.Thread(target=uvloop.run, args=(serve(),), daemon=True)
        self._thread.start()
        try:
            served = started.result(90)
        except Exception:
            self._thread = None
            raise
        self.hub, self.url, self.runner = served.hub, served.url, served.runner
        self._port = urlsplit(self.url).port
        return self

    def stop(self):
        if self._thread:
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join(60)
            self._thread = None

    def restart(self, down_for=0):
        self.stop()
        self._offset += down_for
        return self.start()

    def run(self, coroutine):
        """Await something on the hub's event loop."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(90)

    def do(self, work, *args):
        """Run `work(act, *args)` in a write transaction, as the hub."""
        return self.run(self.hub.write_unchecked(work, *args))

    def sweep(self):
        from postbell.hub.sweeps import sweep

        self.run(sweep(self.hub))

    def advance(self, seconds, step=None):
        """Let time pass with the hub up, sweeping after each `step` and at the end."""

        def pass_time(act, offset):
            self._offset = offset
            act.tx.execute("UPDATE hubs SET seen_at = :now", now=self.now())

        while seconds > 0:
            part = min(step or seconds, seconds)
            seconds -= part
            self.do(pass_time, self._offset + part)
            self.sweep()

    def jump(self, seconds):
        """Move the clock as a sleeping laptop or a corrected clock does: the hub sees a gap."""
        self._offset += seconds
        self.sweep()


class HubProcess(Team):
    """`postbell up` as a real process. Keywords are settings, passed as POSTBELL_ variables."""

    def __init__(self, home, *args, **settings):
        self.home, self.args, self.port = Path(home), [*map(str, args)], free_port()
        self.variables = {f"POSTBELL_{name.upper()}": value for name, value in settings.items() if value is not None}
        self.url, self.process = f"http://127.0.0.1:{self.port}", None
        self.log_file = self.home.with_name(f"{self.home.name}-{self.port}.log")

    def log(self):
        return self.log_file.read_text()

    def spawn(self):
        self.home.parent.mkdir(parents=True, exist_ok=True)
        command = [*POSTBELL, "up", "--home", str(self.home), "--port", str(self.port), *self.args]
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                command, env=clean_environment(**self.variables), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return self

    def start(self):
        self.spawn()
        eventually(self._healthy, timeout=90, pause=0.05)
        return self

    def _healthy(self):
        assert self.process.poll() is None, self.log()
        with contextlib.suppress(Unavailable), Client(self.url, "none", retries=0) as client:
            return client.health()
        return None

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """SIGTERM. Returns the exit code."""
        if self.process is None:
            return None
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        try:
            return self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.kill()
            raise

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()


@contextlib.contextmanager
def refused(code, saying=""):
    """The block must be refused with this problem code, and a detail that holds these words."""
    try:
        yield
    except PostbellError as error:
        assert (error.code, saying in error.detail) == (code, True), f"{error.code}: {error.detail}"
    else:
        raise AssertionError(f"it was not refused with {code}")

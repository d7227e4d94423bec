"""The processes under test: hubs behind a balancer, their store, and two machines' runners."""

import contextlib
import json
import subprocess
import sys
import threading
import time
from functools import partial

import psutil

from postbell.client import Client
from postbell.wire.errors import Unavailable
from tests.harness import POSTBELL, Team, clean_environment, eventually, free_port
from tests.postgres import PostgresServer
from tests.torture import prying
from tests.torture.proxy import ROOT, Proxy

# Minutes and hours become seconds, so that leases run out and mail escalates all through a run.
SETTINGS = {
    "sweep_secs": 0.5,
    "ring_backoff_secs": 1,
    "ring_backoff_max_secs": 30,
    "claim_lease_secs": 3,
    "run_lease_secs": 3,
    "job_lease_secs": 2,
    "escalate_after_secs": 2,
    "blocked_after_secs": 2,
    "due_after_secs": 4,
    "max_runs_per_hour": 0,
    "max_chain": 0,
}

# Both machines have a folder for `nomad`, so it moves when its runner has died, often in the middle of a run.
MACHINES = {"north": ["li", "nomad"], "south": ["harvey", "nomad"]}

_SECRETS = ("owner.token", "audit.key", "postbell.db")


class Service:
    """A process that is started again after each kill. A fault holds `busy` until it has been undone."""

    def __init__(self, name, command, env, folder, url=None, on_start=lambda pid: None):
        self.name, self.url, self.busy, self.log = name, url, threading.Lock(), folder / f"{name}.log"
        self._command, self._env = [*map(str, command)], env
        self.process, self._log_from, self._on_start = None, 0, on_start

    def start(self):
        self._spawn()
        if self.url:
            eventually(self._serving, timeout=120, pause=0.2)

    def said(self, words):
        """Whether the present process has logged these words."""
        return words.encode() in self.log.read_bytes()[self._log_from :]

    def stop(self):
        if self.process:
            self.process.terminate()
            try:
                self.process.wait(20)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()

    def _spawn(self):
        with self.log.open("a") as log:
            self._log_from = log.tell()
            self.process = subprocess.Popen(
                self._command, env=self._env, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._on_start(self.process.pid)

    def _serving(self):
        if self.process.poll() is not None:
            time.sleep(0.5)  # A hub refuses to start while its database is away.
            self._spawn()
        with contextlib.suppress(Unavailable), Client(self.url, "none", retries=0, timeout=2) as client:
            return client.health()
        return None


class Stage(Team):
    """`url` is the balancer's: clients, runners and runs all go through it."""

    def __init__(self, folder, store, seed, without=None):
        self.folder, self.home, self.journals = folder, folder / "home", folder / "journals"
        self.hubs, self.runners, self.postgres, self.database_proxy = [], [], None, None
        self._store, self._seed, self._places = store, seed, folder / "places"
        self._command = [sys.executable, "-m", "tests.torture.unguarded", without] if without else POSTBELL

    @contextlib.contextmanager
    def running(self):
        for folder in (self.journals, self._places, self.folder / "starts"):
            folder.mkdir(parents=True)
        with contextlib.ExitStack() as stack:
            settings = {f"POSTBELL_{name.upper()}": value for name, value in SETTINGS.items()}
            if self._store == "postgresql":
                self.postgres = stack.enter_context(PostgresServer(durable=True))
                self.database_proxy = stack.enter_context(contextlib.closing(Proxy([self.postgres.port])))
                direct = self.postgres.new_database()
                settings["POSTBELL_DATABASE"] = direct.replace(f":{self.postgres.port}", f":{self.database_proxy.port}")
            ports = [self._add_hub(stack, number, settings) for number in range(2 if self.postgres else 1)]
            self.proxy = stack.enter_context(contextlib.closing(Proxy(ports)))
            self.url = f"http://127.0.0.1:{self.proxy.port}"
            prying.name_files(self._places, "hub", [path for path in self.home.iterdir() if path.name in _SECRETS])
            for machine, agents in MACHINES.items():
                self._add_runner(stack, machine, agents)
            wanted = {name for agents in MACHINES.values() for name in agents}
            eventually(lambda: wanted <= {agent.name for agent in self.owner.agents.list().items}, 90, 0.2)
            yield self

    def runs(self):
        """The processes of runs that this stage's runners have started."""
        found = []
        for runner in self.runners:
            with contextlib.suppress(psutil.Error):
                if runner.process.poll() is None:
                    keepers = psutil.Process(runner.process.pid).children()
                    children = [program for keeper in keepers for program in keeper.children()]
                    found += [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
        return found

    def _add_hub(self, stack, number, settings):
        port, name = free_port(), f"hub-{number}"
        command = [*self._command, "up", "--home", self.home, "--port", port, "--agents", self.folder / name]
        self._start(stack, self.hubs, name, command, clean_environment(**settings), f"http://127.0.0.1:{port}")
        return port

    def _add_runner(self, stack, machine, agents):
        folder = self.folder / machine
        for name in agents:
            (folder / "agents" / name).mkdir(parents=True)
            (folder / "agents" / name / "agent.toml").write_text(self._agent_file())
        for name in agents:
            others = [folder / "agents" / other / "agent.toml" for other in agents if other != name]
            prying.name_files(self._places, f"neighbours of {name} on {machine}", others, folder / "agents" / name)
        command = [*self._command, "runner", "--agents", folder / "agents", "--home", folder / "home"]
        # POSTBELL_HOME is the hub's, which is how a runner with a home of its own knows to hide that one too.
        env = self.environment(self.owner.sessions.open("owner", "runner").token)
        self._start(stack, self.runners, f"runner-{machine}", command, env)

    def _start(self, stack, group, name, command, env, url=None):
        service = Service(name, command, env, self.folder, url, partial(prying.name_process, self._places, name))
        group.append(service)
        stack.callback(service.stop)
        service.start()

    def _agent_file(self):
        def command(kind):
            return json.dumps([sys.executable, "-Sm", "tests.torture.agent", kind, str(self._seed), str(self.journals)])

        return (
            f"[env]\nPYTHONPATH = {json.dumps(str(ROOT))}\n"
            f"[main]\ncommand = {command('main')}\nmax_run_secs = 6\n"
            f"[heartbeat]\ncommand = {command('heartbeat')}\ntick_interval_secs = 10\n"
        )

"""The processes under test: a hub, a runner for the coders, another for the checker, a repository and two phones."""

import contextlib
import json
import subprocess
import sys
import threading
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import tomlkit

from tests.harness import POSTBELL, HubProcess, eventually
from tests.overnight.plan import APPROVER, CHECKER, NEVER, PACKAGE, POOLS, starts_first
from tests.torture.stage import Service

RUN_TESTS = [sys.executable, "-S", "-m", "unittest"]
# The one setting that is not the default. Otherwise the task that hung would wait half a minute for its next try.
_SETTINGS = {"ring_backoff_secs": 1}
_MAX_RUN_SECS = 15
_NO_GIT_SETTINGS = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}


def git(folder, *words):
    command = ["env", *map("=".join, _NO_GIT_SETTINGS.items()), "git", "-C", folder, *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


class Phones(ThreadingHTTPServer):
    """`received` has the person, title and text of each notification."""

    def __init__(self):
        self.received = received = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                received.append((self.path.strip("/"), notice["title"], notice["message"]))
                self.send_response(200)
                self.end_headers()

            def log_message(self, *args):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Stage:
    """`without` is "review" for a plan that names no reviewer, or "check" for a checker that accepts anything."""

    def __init__(self, folder, task_secs, without=None):
        self.folder, self.repository, self.runners = folder, folder / "shop.git", {}
        self._task_secs, self._without = task_secs, without

    @contextlib.contextmanager
    def running(self):
        self._make_repository()
        with contextlib.ExitStack() as stack:
            self.phones = stack.enter_context(Phones())
            stack.callback(self.phones.shutdown)
            self.hub = HubProcess(self.folder / "hub", **_SETTINGS)
            stack.callback(self.hub.stop)
            owner = self.hub.start().owner
            coders = [name for agents in POOLS.values() for name in agents]
            self._add_runner(stack, "checker", {CHECKER: self._checker()})
            self._add_runner(stack, "coders", dict.fromkeys(coders, self._coder()))
            self.approver = self.hub.human(APPROVER)
            for person in ("owner", APPROVER):
                owner.channels.add(f"json://127.0.0.1:{self.phones.server_port}/{person}", person=person)
            self.phones.received.clear()
            eventually(lambda: sum(agent.reachable for agent in owner.agents.list().items) > len(coders), 90, 0.2)
            for pool, agents in POOLS.items():
                owner.members.add(pool, "pool", members=agents)
            yield self

    def hand_over(self, tasks):
        """As a person would, with a file and the command. Returns the goal's id, and the id of each key."""
        entries = [
            {"key": task.key, "to": task.pool, "subject": f"Price {task.key}", "after": task.after}
            | {"body": json.dumps(asdict(task) | {"why": NEVER * (task.fault == "impossible")})}
            | ({"priority": "urgent"} if starts_first(task) else {})
            | ({"approve": APPROVER} if task.fault == "refused" else {})
            for task in tasks
        ]
        review = [] if self._without == "review" else [CHECKER]
        (file := self.folder / "plan.toml").write_text(
            tomlkit.dumps({"subject": "Price everything", "review": review, "task": entries})
        )
        sent = self.hub.cli("plan", file, "--json")
        assert sent.returncode == 0, sent.stderr
        planned = json.loads(sent.stdout)
        return planned["id"], planned["tasks"]

    def _make_repository(self):
        source = self.folder / "evening"
        for name, text in PACKAGE.items():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_text(text)
        git(source, "init", "--initial-branch=main")
        git(source, "add", ".")
        git(source, "-c", "user.name=owner", "-c", "user.email=owner@example.org", "commit", "-m", "Open the shop")
        git(self.folder, "init", "--bare", "--initial-branch=main", self.repository)
        git(self.repository, "config", "core.logAllRefUpdates", "true")
        git(source, "push", self.repository, "main")

    def _coder(self):
        command = [sys.executable, "-P", str(Path(__file__).with_name("coder.py")), str(self._task_secs)]
        return {"main": {"command": command, "max_run_secs": _MAX_RUN_SECS}, "repo": {"url": str(self.repository)}}

    def _checker(self):
        main = {"runtime": "check", "command": ["true"] if self._without == "check" else RUN_TESTS}
        return {"main": main, "repo": {"url": str(self.repository), "land": True}}

    def _add_runner(self, stack, machine, agents):
        team, home = self.folder / machine / "agents", self.folder / machine / "home"
        for name, settings in agents.items():
            (team / name).mkdir(parents=True)
            (team / name / "agent.toml").write_text(tomlkit.dumps(settings))
        env = self.hub.environment(self.hub.owner.sessions.open("owner", "runner").token, POSTBELL_HOME=home)
        runner = Service(machine, [*POSTBELL, "runner", "--agents", team, "--home", home], env, self.folder)
        self.runners[machine] = runner
        stack.callback(runner.stop)
        runner.start()

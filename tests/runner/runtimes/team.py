"""A real `postbell up` with one agent, li, whose real CLI talks to the scripted model. It needs offline.sh."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
import tomlkit

from postbell.client import Client
from postbell.wire.runs import Run, RunLog
from tests.harness import eventually
from tests.runner.runtimes.model import Asked, Call, Model, Refusal
from tests.runner.runtimes.programs import ONLY_OVER_ACP, PROGRAMS

HUB_PORT = 18750
GATEWAY_PORT = 18789


def require_isolation(program):
    """These tests must never start an agent CLI that has the developer's login or a network."""
    clis = os.environ.get("AGENT_CLIS")
    if not clis or [name for name, state in psutil.net_if_stats().items() if state.isup] != ["lo"]:
        pytest.fail("Run these tests with `make test-runtimes`, which isolates them.", pytrace=False)
    if not (Path(clis) / "bin" / program).exists():
        pytest.skip(f"{program} is not installed in {clis}")


def wait_for(check):
    return eventually(check, timeout=180, pause=0.2)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Script:
    """Makes these calls in order and then says `closing`. A call is (tool, arguments); `postbell:` marks a verb."""

    def __init__(self, *calls):
        self.calls = calls
        self.tag = uuid.uuid4().hex[:8]
        self.closing = f"Finished, mark {self.tag}."
        self.asked: list[Asked] = []

    def __call__(self, asked):
        self.asked.append(asked)
        for index, (tool, arguments) in enumerate(self.calls):
            if (call := f"call{self.tag}{index}") not in asked.results:
                verb = tool.removeprefix("postbell:")
                return Call(tool, arguments, call) if verb == tool else self._verb(asked, verb, arguments, call)
        return self.closing

    def result(self, index):
        return self.asked[-1].results[f"call{self.tag}{index}"]

    def _verb(self, asked, verb, arguments, call):
        if commands := re.findall(r"the postbell command is: ([\w/.-]+)", asked.text):
            words = [word for key, value in arguments.items() for word in ([f"--{key}"] * (key != "id") + [value])]
            return Call("exec", {"command": shlex.join([commands[-1], verb, *words])}, call)
        show = next((tool for tool in asked.tools if "postbell" in tool and tool.endswith("show")), "no_mcp_show")
        return Call(show.removesuffix("show") + verb, arguments, call)


@dataclass
class Worked:
    task: str
    script: Script
    run: Run
    log: RunLog


class Team(ExitStack):
    """`main` holds settings for li's [main] table. With `acp`, that command starts the CLI as an ACP agent."""

    def __init__(self, runtime, home, acp=None, **main):
        super().__init__()
        self.runtime, self.home, self.main = runtime, home, main
        self.has_gateway = runtime == "openclaw" and "--local" not in main.get("args", ())
        self.program, self.acp = (PROGRAMS | ONLY_OVER_ACP)[runtime], acp
        self.folder = home / ".postbell/agents/li"
        self.workspace = self.folder / "workspace"

    def __enter__(self):
        require_isolation(self.runtime)
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def _start(self):
        self.model = self.enter_context(Model())
        homes = {"HOME": str(self.home), "POSTBELL_HOME": str(self.home / ".postbell")}
        self.env = {**os.environ, **homes, **self.program.point_at(self.model.url, self.home)}
        how = ["--runtime", "acp", "--command", self.acp] if self.acp else ["--runtime", self.runtime]
        self.postbell("agent", "add", "li", "--model", self.program.model, *how)
        self.configure(main=self.main)
        if self.runtime == "openclaw":
            self.run("openclaw", "agents", "add", "li", "--workspace", self.workspace, "--non-interactive")
        if self.has_gateway:
            self._serve(GATEWAY_PORT, "openclaw", "gateway", "run")
        self._serve(HUB_PORT, sys.executable, "-m", "postbell", "up", "--port", str(HUB_PORT))
        wait_for((self.home / ".postbell/url").exists)
        token = (self.home / ".postbell/owner.token").read_text().strip()
        self.owner = self.enter_context(Client(f"http://127.0.0.1:{HUB_PORT}", token))
        wait_for(lambda: self.owner.agents.list().items)

    def _serve(self, port, *argv):
        log = self.enter_context((self.home / f"{port}.log").open("w"))
        server = self.enter_context(subprocess.Popen(argv, env=self.env, cwd=self.home, stdout=log, stderr=log))
        self.callback(server.terminate)
        wait_for(lambda: server.poll() is not None or listening(port))
        assert server.poll() is None, Path(log.name).read_text()

    def run(self, *argv, cwd=None, prompt=""):
        cwd = cwd or self.home
        env = self.env | {"PWD": str(cwd)}
        done = subprocess.run(argv, env=env, cwd=cwd, input=prompt, text=True, capture_output=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def postbell(self, *words):
        return self.run(sys.executable, "-m", "postbell", *words)

    def configure(self, **tables):
        file = self.folder / "agent.toml"
        document = tomlkit.parse(file.read_text())
        for name, keys in tables.items():
            document.setdefault(name, {}).update(keys)
        file.write_text(tomlkit.dumps(document))

    def work(self, *calls, finish=True, refusal=None):
        """Sends li a task. Its model shows and claims it, makes these calls and finishes it, or else is refused."""
        earlier = {run.id for run in self.owner.runs.list().items}
        sent = threading.Event()
        self.model.script = lambda asked: sent.wait() and (Refusal(refusal) if refusal else script(asked))
        task = self.owner.send("li", "Count the invoices", "They are in the blue folder.").id
        closing = [("postbell:done", {"id": task, "summary": "There are 12."})] if finish else []
        script = Script(("postbell:show", {"id": task}), ("postbell:claim", {"id": task}), *calls, *closing)
        sent.set()
        run = self.ended("main", earlier)
        self.model.script = lambda asked: "Nothing to do."
        return Worked(task, script, run, self.owner.runs.logs(run.id))

    def ended(self, kind, earlier=()):
        def newest():
            runs = self.owner.runs.list().items
            return next((run for run in runs if run.kind == kind and run.ended_at and run.id not in earlier), None)

        return wait_for(newest)

    def state(self, task):
        return self.owner.show(task).deliveries[0].state

    def lose_conversation(self):
        if self.has_gateway:
            self.run("openclaw", "gateway", "call", "sessions.reset", "--params", '{"key": "agent:li:main"}')
        else:
            shutil.rmtree(self.home / self.program.history)

"""An agents folder, its runner and its hub, seen as their owner sees them."""

import os
import sys

from postbell.client import Client
from postbell.runner.process import stop_group
from postbell.runner.service import Runner
from postbell.wire.runs import RunQuery
from tests.harness import eventually
from tests.runner.bench import lines, process_in, shell, write_agent

# Each run tells the test its PID and its token, so that the test can act as it, and lasts until it is released.
PUPPET = """
echo $POSTBELL_TOKEN >> tokens; echo $$ >> pids; echo working
until [ -e exit-$$ ]; do sleep 0.05; done; echo finished; exit $(cat exit-$$)
"""


class Team:
    def __init__(self, agents, hub):
        self.agents, self.url, self.owner = agents, hub.url, hub.owner
        self.home = agents.parent / "runner-home"
        self.workspace = agents / "li" / "workspace"
        self.session = hub.owner.sessions.open("owner", "runner")
        self._runners, self._puppets = [], []

    def add(self, text=None, name="li"):
        write_agent(self.agents, shell(PUPPET) if text is None else text, name)

    def start(self):
        self._runners.append(runner := Runner(self.agents, self.home, self.url, self.session.token))
        runner.start()
        return runner

    def start_process(self, spawn, *flags, **options):
        env = {**os.environ, "POSTBELL_URL": self.url, "POSTBELL_TOKEN": self.session.token}
        arguments = "runner", "--agents", self.agents, "--home", self.home, *flags
        return spawn(sys.executable, "-m", "postbell", *arguments, env=env, **options)

    def close(self):
        for runner in self._runners:
            runner.stop()
        for process in filter(None, self._puppets):
            stop_group(process, 1)

    def send(self, subject="Count the words", to="li"):
        return self.owner.send(to, subject).id

    def state(self, message):
        return self.owner.show(message).deliveries[0].state

    def runs(self, state=None):
        """Oldest first."""
        return self.owner.runs.list(RunQuery(state=state)).items[::-1]

    def ended(self, count=1):
        return eventually(lambda: len(runs := self.runs("ended")) >= count and runs)

    def agent(self, name="li"):
        return next((agent for agent in self.owner.agents.list().items if agent.name == name), None)

    def puppet(self, number=0):
        """The process of li's nth run, and a client with its token."""
        process = process_in(self.workspace / "pids", number)
        self._puppets.append(process)
        return process, Client(self.url, lines(self.workspace / "tokens")[number])

    def starts(self):
        return len(lines(self.workspace / "pids"))

    def release(self, process, status=0):
        (self.workspace / "exit").write_text(str(status))
        (self.workspace / "exit").replace(self.workspace / f"exit-{process.pid}")

import socket
import subprocess

import pytest

from postbell.runner.process import identify, stop_tree
from postbell.runner.turn import run_turn
from tests.runner.bench import agent, order
from tests.runner.team import Team


@pytest.fixture
def agents(tmp_path):
    (tmp_path / "team").mkdir()
    return tmp_path / "team"


@pytest.fixture
def make_team(agents):
    teams = []

    def make(hub):
        teams.append(Team(agents, hub))
        return teams[-1]

    yield make
    for team in teams:
        team.close()


@pytest.fixture
def closed_url():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
def turn(agents, tmp_path, closed_url):
    """Carry out one order for an agent with this agent.toml."""
    return lambda text, **details: run_turn(agent(agents, text), order(**details), closed_url, tmp_path / "home")


@pytest.fixture
def spawn():
    """Start a process in a group of its own. Whatever is left of it is stopped after the test."""
    started = []

    def start(*argv, **options):
        process = subprocess.Popen(argv, start_new_session=True, **options)
        started.append((process, identify(process.pid)))
        return process

    yield start
    for process, leader in started:
        if leader:
            stop_tree(leader, 1)
        process.communicate()

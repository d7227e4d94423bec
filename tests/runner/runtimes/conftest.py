import pytest

from postbell.runner.runtimes import runtime_named
from postbell.runner.runtimes.base import Turn
from tests.runner.bench import TOKEN, agent, order


@pytest.fixture
def turn(tmp_path):
    """Makes the runtime for one more turn of the same agent. `main` and `heartbeat` are lines of its agent.toml."""

    def make(runtime, kind="main", *, model=None, main="", heartbeat="", env=None):
        top = f'model = "{model}"' if model else ""
        text = f'{top}\n[main]\nruntime = "{runtime}"\n{main}\n[heartbeat]\ngoal = "Watch CI"\n{heartbeat}'
        config = agent(tmp_path / "agents", text)
        folders = config.workspace if kind == "main" else config.heartbeat.workdir, tmp_path / "state", tmp_path / "run"
        for folder in (config.workspace, *folders):
            folder.mkdir(exist_ok=True)
        env = {"HOME": str(tmp_path), "POSTBELL_TOKEN": TOKEN, **(env or {})}
        ring = order().ring
        return runtime_named(runtime)(Turn(config, kind, "r1", "http://hub", TOKEN, "Work.", ring, 60, *folders, env))

    return make

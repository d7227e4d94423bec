"""A new runtime is one module and one entry in RUNTIMES."""

import sys

import pytest

from postbell.runner import runtimes
from postbell.wire.errors import Invalid
from postbell.workspace.config import load_agent
from postbell.workspace.injection import guess_runtime, injected
from postbell.workspace.new_agent import NewAgent
from postbell.workspace.runtimes import RUNTIMES, Traits
from tests.runner.bench import agent

MODULE = """
from postbell.runner.runtimes.base import Launch, Runtime

class Parrot(Runtime):
    def launch(self):
        return Launch(["parrot", *self.turn.config.main.args])
"""
ENTRY = Traits("parrot:Parrot", ("args",), has_model=True, skills=".parrot", injects=(("PARROT.md",),), import_sign="@")


@pytest.fixture(autouse=True)
def parrot(tmp_path, monkeypatch):
    (tmp_path / "parrot.py").write_text(MODULE)
    monkeypatch.setenv("POSTBELL_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(runtimes, "__path__", [*runtimes.__path__, str(tmp_path)])
    monkeypatch.setitem(RUNTIMES, "parrot", ENTRY)
    yield
    sys.modules.pop(f"{runtimes.__name__}.parrot", None)


def test_an_agent_of_a_new_runtime_gets_a_workspace_that_it_loads(agents):
    new = NewAgent.plan(agents, "polly", None, {"runtime": "parrot"}, None)
    new.write()
    assert load_agent(new.folder).main.runtime == guess_runtime(new.workspace) == "parrot"
    assert injected(new.workspace, "parrot") == ["PARROT.md", "AGENTS.md", "SOUL.md", "USER.md", "CURRENT.md"]
    assert (new.workspace / ".parrot/postbell/SKILL.md").is_file()


@pytest.mark.parametrize("kind", ["main", "heartbeat"])
def test_a_new_runtime_carries_out_both_kinds_of_run(agents, kind):
    config = agent(agents, '[main]\nruntime = "parrot"\nargs = ["-v"]\n[heartbeat]\ngoal = "Watch CI"')
    assert runtimes.runtime_for(config, kind).__name__ == "Parrot"


def test_a_setting_that_a_new_runtime_does_not_read_is_refused(agents):
    with pytest.raises(Invalid, match="does nothing with the parrot runtime"):
        agent(agents, '[main]\nruntime = "parrot"\nprogram = "polly"')

"""What the manual tells people to type, and an office's proxy, against the pinned CLIs."""

import os
import re
import socket
import subprocess
from pathlib import Path

import pytest

from tests.runner.runtimes.programs import PROGRAMS
from tests.runner.runtimes.team import Team, require_isolation

ROOT = Path(__file__).parents[3]
KEYS = ("runtime", "model")
ALIASES = ("opus", "sonnet", "haiku")  # Claude Code keeps these pointing at its current models.
CATALOGUES = {"opencode": "opencode models", "codex": "codex debug models --bundled"}


def recipes():
    """The runtime and the model of each `agent add` line and each TOML block that names both."""
    files = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("src/**/*.py"), *ROOT.glob("src/**/*.html")]
    for text in map(Path.read_text, files):
        for part in re.findall(r"postbell agent add .*", text) + re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
            for table in part.split("[[fallback]]"):
                runtime, model = (re.search(rf'(?:--{key} |^{key} = ")([\w./-]+)', table, re.M) for key in KEYS)
                if runtime and model and runtime[1] in PROGRAMS:
                    yield runtime[1], model[1]


def test_a_recipe_names_a_model_only_where_a_catalogue_can_vouch_for_it():
    assert {runtime for runtime, model in recipes() if model not in ALIASES} == set(CATALOGUES)


@pytest.mark.real_runtime
@pytest.mark.parametrize("runtime", CATALOGUES)
def test_every_recipes_model_is_in_its_clis_catalogue(runtime, tmp_path):
    require_isolation(runtime)
    env = {**os.environ, "HOME": str(tmp_path), **PROGRAMS[runtime].point_at("http://127.0.0.1:9", tmp_path)}
    listed = subprocess.check_output(CATALOGUES[runtime].split(), env=env, cwd=tmp_path, text=True)
    known = re.findall(r'"slug": ?"([^"]+)"', listed) or listed.split()
    assert [model for name, model in recipes() if name == runtime and model not in known] == []


@pytest.mark.real_runtime
@pytest.mark.timeout(600)
@pytest.mark.parametrize("runtime", ["claude", "codex", "gemini", "opencode"])
def test_a_cli_behind_a_proxy_still_reaches_the_hub(runtime, tmp_path, monkeypatch):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        monkeypatch.setenv("NO_PROXY", "wiki.example")
        with Team(runtime, tmp_path) as team:
            worked = team.work()
            assert (worked.run.outcome, team.state(worked.task)) == ("succeeded", "done"), worked.run.note

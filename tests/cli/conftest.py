import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")


@pytest.fixture
def spawn():
    """Starts the real command, for what depends on its own stdin, stdout or signals."""
    processes = []

    def start(*words, **streams):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        processes.append(subprocess.Popen([sys.executable, "-m", "postbell", *words], text=True, **streams))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.terminate()


@pytest.fixture
def owner(hub, monkeypatch):
    """The owner's client for a hub that has li and harvey. Commands go to that hub, as the owner."""
    monkeypatch.setenv("POSTBELL_URL", hub.url)
    monkeypatch.setenv("POSTBELL_TOKEN", hub.owner_token)
    for name in ("li", "harvey"):
        hub.owner.members.add(name)
    return hub.owner


@pytest.fixture
def li(owner):
    """The token of a main session of li."""
    return owner.sessions.open("li").token

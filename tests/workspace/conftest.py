import json
from types import SimpleNamespace

import pytest

from postbell.cli import COMMANDS
from postbell.cli.root import Root
from postbell.files import default_home


@pytest.fixture(autouse=True)
def own_home(_own_home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return default_home()


@pytest.fixture
def owner(hub):
    return hub.owner


@pytest.fixture
def run(capsys):
    """A command line, in this process. It must end with `status`."""

    def command(*args, status=0):
        code = Root(COMMANDS).run(list(map(str, args)))
        out, err = capsys.readouterr()
        assert code == status, out + err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in args else None)

    return command


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "a project").mkdir()
    return path


@pytest.fixture
def contents():
    return lambda folder: {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

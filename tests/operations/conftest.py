import json
from types import SimpleNamespace

import pytest

from postbell.cli import COMMANDS
from postbell.cli.root import Root


@pytest.fixture(params=["sqlite", "postgresql"])
def new_store(request):
    """Makes an empty store of each kind, and returns its `database` setting."""
    return (lambda: None) if request.param == "sqlite" else request.getfixturevalue("postgres").new_database


@pytest.fixture
def command(capsys):
    """Runs a command in this process. With --json, `.json` is its answer."""

    def run(*args, database=None):
        capsys.readouterr()
        code = Root(COMMANDS).run([*map(str, args), *(["--database", database] if database else [])])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err, json=json.loads(out) if "--json" in args else None)

    return run

import json
from pathlib import Path

import pytest

from postbell.cli import COMMANDS
from postbell.cli.root import Root


@pytest.fixture
def run_import(tmp_path, monkeypatch, capsys):
    """Save `files`, run `postbell import` on them, and return the exit code with the report or the printed text."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POSTBELL_HOME", str(tmp_path / "no-home"))

    def run(files, *options):
        for name, content in files.items():
            if content is not None:
                Path(name).write_text(content, encoding="utf-8")
        code = Root(COMMANDS).run(["import", *files, *options])
        printed = capsys.readouterr()
        return code, json.loads(printed.out) if "--json" in options else printed.out + printed.err

    return run

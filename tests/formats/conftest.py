from pathlib import Path

import pytest


@pytest.fixture
def run_import(tmp_path, monkeypatch, cli):
    """Save `files`, run `postbell import` on them, and return the exit code with the report or the printed text."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POSTBELL_HOME", str(tmp_path / "no-home"))

    def run(files, *options):
        for name, content in files.items():
            if content is not None:
                Path(name).write_text(content, encoding="utf-8")
        ran = cli("import", *files, *options, code=None)
        return ran.code, ran.json if "--json" in options else ran.out + ran.err

    return run

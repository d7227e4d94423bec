"""Postbell's command line, run in the test's own process."""

import json
import sys
from typing import NamedTuple

import pytest

from postbell.cli import COMMANDS
from postbell.cli.root import Root


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def run_command(capsys, *words, token=None, database=None, code=0):
    """It must exit with `code`, unless that is None."""
    words = [*map(str, words), *(["--database", str(database)] if database else [])]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["postbell", *words])
        if token:
            patch.setenv("POSTBELL_TOKEN", token)
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            sys.exit(Root(COMMANDS).run())
    ran = Ran(ending.value.code, *capsys.readouterr())
    assert code in (None, ran.code), ran
    return ran

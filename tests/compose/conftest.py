import functools

import pytest


@pytest.fixture(params=["sqlite", "postgresql"])
def new_store(request):
    """Makes an empty store of each kind, and returns its `database` setting."""
    return (lambda: None) if request.param == "sqlite" else request.getfixturevalue("postgres").new_database


@pytest.fixture
def command(cli):
    """For tests that look at how a command was refused."""
    return functools.partial(cli, code=None)

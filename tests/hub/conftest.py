import inspect
import re

import pytest

from postbell.store.transaction import Transaction
from tests.hub.service import chat_service


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """The hub's rules are the same on both stores, so every test here runs on each."""
    return request.getfixturevalue("postgres_store") if request.param == "postgresql" else None


@pytest.fixture
def channel():
    with chat_service() as service:
        yield service


@pytest.fixture(autouse=True)
def writers_of_deliveries(monkeypatch):
    """In every test here, `transitions` is the only module of the product that writes to a delivery."""
    writers = set()

    def watch(method, concerns_deliveries):
        def watched(tx, subject, /, *args, original=getattr(Transaction, method)):  # noqa: B008
            if concerns_deliveries(subject):
                frame = inspect.currentframe().f_back
                while frame.f_globals["__name__"] == Transaction.__module__:
                    frame = frame.f_back
                writers.add(frame.f_globals["__name__"])
            return original(tx, subject, *args)

        monkeypatch.setattr(Transaction, method, watched)

    watch("_write", re.compile(r"(UPDATE|INSERT INTO|DELETE FROM) deliveries\b").match)
    watch("add", lambda row: row.shape.table == "deliveries")
    yield writers
    assert {name for name in writers if name.startswith("postbell.")} <= {"postbell.hub.states.transitions"}

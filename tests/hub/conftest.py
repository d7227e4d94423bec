import pytest

from postbell.store import schema
from postbell.store.database import open_database


@pytest.fixture(scope="session")
def migrated_template(postgres):
    url = postgres.new_database()
    schema.upgrade(open_database(url))
    return url.rpartition("/")[2]


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """The hub's rules are the same on both stores, so every test here runs on each."""
    if request.param == "sqlite":
        return None
    return request.getfixturevalue("postgres").new_database(request.getfixturevalue("migrated_template"))

"""A store that is taken from under a running hub."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from postbell.store.postgres import _WRITE_LOCK
from postbell.store.sqlite import SQLite
from tests.harness import eventually


def send(hub, subject):
    return hub.http("POST", "/v1/messages", {"to": ["owner"], "subject": subject})


def subjects(hub):
    return [item.subject for item in hub.owner.sent().items]


def assert_refuses(hub, saying):
    for answer in (send(hub, "Into the void"), hub.http("GET", "/healthz"), hub.http("GET", "/v1/status")):
        assert (answer.status, answer.json["code"]) == (503, "store_lost")
        assert saying in answer.json["detail"]


@pytest.fixture
def older(hub, tmp_path):
    """A copy of the store from before the hub's last start, and before its one message."""
    hub.stop()
    shutil.copy(hub.home / "postbell.db", tmp_path / "older.db")
    send(hub.start(), "Acknowledged")
    return tmp_path / "older.db"


@pytest.mark.parametrize("name", ["postbell.db", "postbell.db-wal"])
def test_a_deleted_store_takes_no_write_and_is_saved_when_the_hub_stops(hub, name):
    send(hub, "Acknowledged")
    (hub.home / name).unlink()
    assert_refuses(hub, f"{name} was deleted")
    hub.stop()
    assert not (hub.home / name).exists()

    (rescued,) = hub.home.glob("postbell.db.rescued-*")
    rescued.replace(hub.home / "postbell.db")
    assert subjects(hub.start()) == ["Acknowledged"] and hub.owner.audit.verify().ok


def test_a_store_that_is_moved_back_is_served_again_without_a_restart(hub, tmp_path):
    (hub.home / "postbell.db").rename(tmp_path / "away.db")
    assert_refuses(hub, "Move the file back")
    (tmp_path / "away.db").rename(hub.home / "postbell.db")
    assert send(hub, "Back").status == 201
    eventually(lambda: hub.http("GET", "/healthz").status == 200)
    assert subjects(hub.restart()) == ["Back"]


def test_a_store_that_is_moved_just_as_a_reader_connects_is_not_made_anew(tmp_path, monkeypatch):
    path, connect = tmp_path / "what? 100%.db", sqlite3.connect

    def move_then_connect(*args, **options):
        path.rename(tmp_path / "away.db")
        return connect(*args, **options)

    with closing(SQLite(path)) as store:
        store.moor()
        with monkeypatch.context() as patch, pytest.raises(sqlite3.Error) as failure:
            patch.setattr(sqlite3, "connect", move_then_connect)
            store.connect()
        assert (store.outage(failure.value).code, path.exists()) == ("store_lost", False)


def test_a_store_that_was_swapped_in_takes_no_write_and_is_left_whole(hub, older):
    older.replace(hub.home / "postbell.db")
    assert_refuses(hub, "was replaced")
    assert subjects(hub.restart()) == [] and hub.owner.audit.verify().ok


def test_a_store_that_was_copied_over_takes_no_write(hub, older):
    shutil.copyfile(older, hub.home / "postbell.db")
    assert_refuses(hub, "was overwritten")


def test_an_emptied_postgresql_database_is_named_as_the_cause(make_hub, postgres):
    hub = make_hub(database=(url := postgres.new_database()))
    postgres.execute(f"{_WRITE_LOCK}; DROP SCHEMA public CASCADE", url.rpartition("/")[2])
    eventually(lambda: hub.http("GET", "/healthz").status == 503)
    assert_refuses(hub, "tables are gone")

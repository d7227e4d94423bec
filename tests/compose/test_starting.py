"""What a hub finds in its home and its store, left by hubs before it and beside it."""

import os

import pytest

from postbell.compose.home import Home
from postbell.hub.sessions import sessions
from postbell.hub.upkeep import cluster
from tests.harness import ThreadHub, eventually, refused
from tests.runner.bench import shell, write_agent


def runner_sessions(hub):
    return [session for session in hub.owner.sessions.list().items if session.kind == "runner"]


def test_the_runner_session_of_a_killed_hub_ends_but_not_that_of_a_hub_that_comes_back(make_hub, new_store):
    hub = make_hub(database=new_store())
    for other in ("hub-killed", "hub-cut-off"):
        hub.do(cluster.beat, other)
        hub.do(sessions.open_local_runner, other)
    hub.jump(10)
    hub.advance(5)
    hub.do(cluster.beat, "hub-cut-off")
    hub.advance(60)
    assert [session.run for session in runner_sessions(hub)] == ["hub-cut-off"]


def test_a_hub_whose_runner_lost_its_session_still_starts_its_agents(make_hub, tmp_path):
    write_agent(tmp_path / "agents", shell("true"))
    hub = make_hub(agents=tmp_path / "agents")
    (lost,) = runner_sessions(hub)
    hub.owner.sessions.revoke(lost.id)
    hub.owner.send("li", "Wake up")
    assert eventually(lambda: hub.events(action="run_start"))


def test_a_second_hub_on_the_same_agents_lists_no_runner_of_its_own(make_hub, postgres, tmp_path):
    url = postgres.new_database()
    first, second = (make_hub(database=url, agents=tmp_path / "agents") for _hub in range(2))
    assert [session.run for session in runner_sessions(second)] == [first.hub.id]


def test_two_hubs_with_one_home_and_one_pid_agree_on_the_audit_key(tmp_path, monkeypatch):
    """As in two containers. The second runs from start to end while the first holds its draft."""
    home, link, keys = Home.open(tmp_path / "home"), os.link, []

    def overtaken(draft, key_file):
        monkeypatch.setattr(os, "link", link)
        keys.append(home.create_audit_key())
        link(draft, key_file)

    monkeypatch.setattr(os, "link", overtaken)
    assert [home.create_audit_key()] == keys
    assert [path.name for path in home.path.iterdir()] == ["audit.key"]


def test_a_home_that_had_a_team_does_not_start_on_an_empty_store(make_hub, new_store, tmp_path):
    old = make_hub(database=new_store()).restart()
    old.stop()
    token, empty = old.owner_token, new_store() or str(tmp_path / "other.db")
    with refused("store_missing", "postbell restore"):
        make_hub(database=empty)
    assert old.owner_token == token and not (tmp_path / "other.db").exists()

    (old.home / "owner.token").unlink()
    assert make_hub(database=empty).owner.whoami().admin


@pytest.mark.parametrize("emptied", [False, True])
def test_up_names_the_ways_out_when_the_store_of_any_release_is_gone(tmp_path, emptied):
    (home := tmp_path / "home").mkdir()
    for name in ("owner.token", "postbell.db-wal"):
        (home / name).write_text("kept")
    if emptied:
        (home / "postbell.db").touch()
    with refused("store_missing", f"delete {home / 'owner.token'}"):
        ThreadHub(home, database=str(home / "postbell.db")).start()
    assert [(home / name).read_text() for name in ("owner.token", "postbell.db-wal")] == ["kept", "kept"]

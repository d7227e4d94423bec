"""What a hub finds in its home and its store, left by hubs before it and beside it."""

import os

from postbell.compose.home import Home
from postbell.hub import cluster, sessions
from tests.harness import eventually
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


def test_a_home_that_had_a_team_says_so_when_it_starts_an_empty_store(make_hub, tmp_path, caplog):
    make_hub().restart().stop()
    assert "new team" not in caplog.text
    make_hub(database=str(tmp_path / "other.db"))
    assert "new team" in caplog.text and "migrate-store" in caplog.text

"""Unfinished work in a store that commit 514fa2b wrote, opened in place or from the backup that an upgrade takes."""

import gzip
import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from postbell.compose.backups import back_up
from postbell.compose.home import Home
from tests.compose.populate import MADE_AT
from tests.harness import POSTBELL, eventually, refused

KEPT = Path(__file__).with_name("earlier") / "0002"
OLD = SimpleNamespace(**json.loads((KEPT / "facts.json").read_bytes()))


def lay_out(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def old_home(tmp_path):
    home, shared = lay_out(tmp_path / "old", OLD.home), lay_out(tmp_path / "shared", OLD.shared)
    (home / "postbell.db").write_bytes(gzip.decompress((KEPT / "postbell.db.gz").read_bytes()))
    with closing(sqlite3.connect(home / "postbell.db")) as store, store:
        store.execute("UPDATE bridges SET location = ?", [str(shared)])
    return home


@pytest.fixture
def hub(make_hub, new_store, command, old_home, tmp_path):
    if (url := new_store()) is None:
        hub = make_hub(home=old_home, now=MADE_AT + 60)
    else:
        home = Home.open(old_home)
        back_up(home, home.database(), tmp_path / "old.zip")
        assert command("restore", tmp_path / "old.zip", database=url).code == 0
        hub = make_hub(database=url, now=MADE_AT + 60)
    hub.sweep()
    return hub


def test_unfinished_work_goes_on_under_the_new_rules(hub):
    owner, li, bob = hub.owner, hub.session("li"), hub.session("bob")
    first = owner.show(OLD.reopened).attempts[0]
    assert (first.progress, first.summary) == (["Row 17 is a duplicate"], "41 boxes")
    assert (first.sent_back, owner.download(first.attachments[0].id)) == ("You missed the cellar", b"boxes\n41\n")

    assert hub.delivery(OLD.released).held_by == [OLD.review]
    assert [item.subject for item in owner.inbox().items if "Held" in item.subject] == ["Held: Deploy"]
    with refused("held", "The tests are red"):
        li.claim(OLD.released)
    with refused("not_granted", "It is a fake"):
        li.done(OLD.refused, "Paid")

    waiters = (OLD.released, OLD.blocked, OLD.question)
    assert {hub.delivery(id).state for id in waiters} == {"blocked"}
    owner.reopen(OLD.review)
    bob.done(OLD.review, "Green")
    bob.done(OLD.part, "12")
    owner.reply(hub.delivery(OLD.question).question, "French")
    assert {hub.delivery(id).state for id in waiters} == {"pending"}
    assert owner.audit.verify(OLD.anchor).ok


def test_what_the_old_defaults_gave_away_is_taken_back(hub, tmp_path):
    restored = hub.settings.get("database")  # A restore ends every session, and an upgrade only sign-ins.
    assert hub.http("GET", "/v1/me", token=OLD.home["owner.token"].strip()).status == (401 if restored else 200)
    assert hub.http("GET", "/v1/me", token=OLD.cookie).status == 401
    assert "Your salary" in OLD.shared["ann/POSTBELL.md"]
    index, mirror = tmp_path / "shared/ann/POSTBELL.md", tmp_path / "shared/ann/postbell"
    eventually(lambda: not any(mirror.glob("*.md")) and "Your salary" not in index.read_text(), timeout=15)


def test_the_old_home_refuses_to_start_without_its_store(make_hub, old_home):
    (old_home / "postbell.db").write_bytes(b"")
    with refused("store_missing", "postbell restore"):
        make_hub(home=old_home)
    (old_home / "postbell.db").unlink()
    ran = subprocess.run(
        [*POSTBELL, "up", "--home", old_home, "--port", "0"], capture_output=True, text=True, timeout=60
    )
    assert (ran.returncode > 0, "has had a team" in ran.stderr) == (True, True)
    assert (old_home / "owner.token").read_text() == OLD.home["owner.token"]
    assert not (old_home / "postbell.db").exists()

"""Whole homes that commit 514fa2b left on each store: agents, runs, jobs, a schedule, a bridge and a backup."""

import json
import signal
import subprocess
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from postbell.compose.home import Home
from postbell.runner.ledger import Ledger
from postbell.store import schema, transfer
from tests.compose.test_schema import MESSAGE_FIELDS, execute
from tests.harness import clean_environment, eventually
from tests.postgres import find_programs

KEPT = Path(__file__).with_name("earlier") / "0002"


@pytest.fixture
def old(new_store, tmp_path):
    """The kept home, moved here: only what names its old place is changed."""
    url, home = new_store(), tmp_path / "home"
    with tarfile.open(KEPT / f"home-{'postgresql' if url else 'sqlite'}.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Debian 12's Python has no filters.
        archive.extractall(tmp_path)
    facts = json.loads((tmp_path / "facts.json").read_bytes())
    if url:
        load = [find_programs() / "psql", "-q", "-v", "ON_ERROR_STOP=1", "-f", tmp_path / "dump.sql", url]
        subprocess.run(load, check=True, capture_output=True)
    for file in home.rglob("*.json"):
        file.write_text(file.read_text().replace(facts["root"], str(tmp_path)))
    next(home.glob("runner/*")).rename(Ledger(home, home / "agents").folder)
    execute(Home.open(home, url).database(), f"UPDATE bridges SET location = '{tmp_path / 'shared'}'")
    return SimpleNamespace(**facts, url=url, home=home)


def holds_the_old_mail(hub, old):
    for message in old.mail:
        found = hub.http("GET", f"/v1/messages/{message['id']}").json
        assert [found[field] for field in MESSAGE_FIELDS] == [message[field] for field in MESSAGE_FIELDS]
        assert [row.get("summary") for row in found["deliveries"]] == [r.get("summary") for r in message["deliveries"]]
    assert hub.owner.download(hub.owner.show(old.finished).attachments[0].id) == b"month,total\nMay,12\n"
    assert (hub.delivery(old.waiter).state, hub.delivery(old.waiter).waiting_on) == ("blocked", [old.first])
    assert hub.owner.jobs.show(old.built).output_tail == "Built.\n"
    assert [hub.owner.runs.logs(run.id).output for run in hub.owner.runs.list().items] == ["worked\n"]
    assert [each.subject for each in hub.owner.schedules.list().items] == ["Weekly review"]
    assert [each.name for each in hub.owner.bridges.list().items] == ["folder"]
    assert hub.owner.audit.verify(old.anchor).ok


def test_a_home_opens_whole_and_its_work_goes_on(make_hub, old, tmp_path):
    hub = make_hub(database=old.url, agents=old.home / "agents", now=old.now + 1)
    holds_the_old_mail(hub, old)

    eventually(lambda: hub.delivery(old.on_a_job).state == "pending")
    assert hub.owner.jobs.show(old.scan).output_tail == "Scanned.\n"

    hub.client(old.bob).done(old.first, "Drafted")
    assert eventually(lambda: hub.delivery(old.waiter).summary) == "Seen to"

    (tmp_path / "shared/bob/Order ink.md").write_text("# Order ink\n\nBlack.\n")
    eventually(lambda: hub.advance(1) or hub.owner.search("ink").items)
    assert len(hub.owner.search("paper").items) == 1

    hub.advance(7 * 86400)
    assert hub.owner.search("Weekly review").items


@pytest.mark.parametrize("into", ["the same kind of store", "the other"])
def test_its_backup_restores_whole(make_hub, old, command, postgres, tmp_path, into):
    url = postgres.new_database() if bool(old.url) == (into != "the other") else None
    assert command("restore", tmp_path / "backup.zip", "--home", tmp_path / "new", database=url).code == 0
    holds_the_old_mail(make_hub(home=tmp_path / "new", database=url, now=old.now + 1), old)
    assert (tmp_path / "new/agents/li/agent.toml").read_text() == (old.home / "agents/li/agent.toml").read_text()


def every_row(database):
    with transfer.reading(database) as store:
        return {name: [*store.rows(table)] for name, table in schema.tables_at(store.revision()).items()}


def test_an_upgrade_that_is_killed_halfway_loses_nothing(make_hub, old):
    database = Home.open(old.home, old.url).database()
    before = every_row(database)
    flags = ["--port", "0", *(["--database", old.url] if old.url else [])]

    for after in ("copy:DROP TABLE dependencies", "DROP TABLE dependencies", "UPDATE alembic_version"):
        up = [sys.executable, "-m", "tests.compose.killed_upgrade", after, "up", *flags]
        ran = subprocess.run(up, env=clean_environment(POSTBELL_HOME=old.home), capture_output=True, timeout=90)
        assert ran.returncode == -signal.SIGKILL, ran.stderr
        assert (schema.revision_of(database), every_row(database)) == ("0002", before)

    holds_the_old_mail(make_hub(database=old.url, now=old.now + 1), old)
    assert [path.name[:19] for path in (old.home / "backups").iterdir()] == ["before-upgrade-0002"]

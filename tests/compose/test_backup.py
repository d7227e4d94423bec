import json
import os
import shutil
import signal
import sqlite3
import zipfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from postbell.cli.maintain import maintenance
from postbell.compose import archive, drafts
from postbell.compose.backups import back_up
from postbell.compose.home import Home
from postbell.workspace.agents import record_agents
from tests.compose.populate import add_bridge, drop, everything, populate
from tests.harness import ThreadHub, refused


@pytest.fixture(scope="module")
def small_backup(tmp_path_factory):
    hub = ThreadHub(tmp_path_factory.mktemp("origin") / "home").start()
    hub.owner.send("owner", "From the backup")
    hub.stop()
    home = Home.open(hub.home)
    back_up(home, home.database(), hub.home / "small.zip")
    return hub.home / "small.zip"


def rewritten(backup, path, name, change):
    """A sound ZIP in which one file is changed or added."""
    with zipfile.ZipFile(backup) as old, zipfile.ZipFile(path, "w") as new:
        for entry in {*old.namelist(), name}:
            content = old.read(entry) if entry in old.namelist() else b""
            new.writestr(entry, change(content) if entry == name else content)
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"}


def test_a_live_team_comes_back_whole_in_a_new_home_with_no_old_token(make_hub, new_store, command, tmp_path):
    old = make_hub(database=(source := new_store()))
    team = populate(old)
    add_bridge(old, tmp_path / "shared")
    before, file = everything(old), tmp_path / "team.zip"
    taken = command("backup", file, "--json", database=source).json
    assert (taken["messages"], taken["attachments"]) == (len(before["messages"]), len(before["attachments"]))
    assert file.stat().st_mode & 0o777 == 0o600
    old.stop()

    restored = command("restore", file, "--home", tmp_path / "new", "--json", database=(target := new_store())).json
    token = (tmp_path / "new/owner.token").read_text().strip()
    new = make_hub(home=tmp_path / "new", database=target, now=old.now())

    assert new.owner_token == token != old.owner_token
    for stale in (old.owner_token, team.li.token, team.order.token):
        with refused("session_ended"):
            new.client(stale).whoami()
    after, released = everything(new), (team.ids.claimed, team.ids.in_a_run)
    assert after["attachments"] == before["attachments"]
    for id, message in before["messages"].items():
        assert id in released or after["messages"][id]["body"] == message["body"]
        states = [[row["state"] for row in mail["messages"][id]["deliveries"]] for mail in (before, after)]
        assert states == [["claimed"], ["pending"]] if id in released else states[0] == states[1]
    assert new.delivery(team.ids.claimed).progress == "Halfway through the rules"
    assert (new.owner.runs.show(team.order.run).outcome, new.owner.jobs.show(team.job.id).status) == (
        "stopped",
        "running",
    )
    assert [item.id for item in new.owner.search("zurich").items] == [team.ids.pending]
    assert new.owner.audit.verify(taken["anchor"]).ok
    (event,) = new.events(action="restore")
    assert (event.seq, event.detail["anchor"]) == (restored["events"] + 1, taken["anchor"])
    drop(new, tmp_path / "shared", "Dropped afterwards")
    assert len(new.owner.search("Dropped in a folder").items) == 1


def test_a_backup_is_one_snapshot_while_mail_keeps_coming(make_hub, new_store, command, tmp_path):
    hub = make_hub(database=(database := new_store()))
    hub.owner.send("owner", "Before")

    @contextmanager
    def sending_after_each_table(label):
        yield lambda done, total: hub.owner.send("owner", "During")

    home = Home.open(hub.home, database)
    taken = back_up(home, home.database(), tmp_path, sending_after_each_table)

    assert len(hub.owner.search("During").items) > 10
    restored = command("restore", taken.file, "--home", tmp_path / "new", "--json").json
    assert (restored["messages"], restored["flaws"]) == (1, 0)


def test_settings_and_agent_files_travel_but_never_the_way_to_the_live_store(hub, command, tmp_path):
    for name in ("agents/li/agent.toml", "agents/bob/agent.toml", "agents/li/workspace/notes.md", "bridges/drive.json"):
        (hub.home / name).parent.mkdir(parents=True, exist_ok=True)
        (hub.home / name).write_text("# old\n")
    settings = f'# Ours\r\nrate_limit = 7\r\nDatabase = "{hub.home}/postbell.db"\r\n'
    (hub.home / "postbell.toml").write_text(settings, "utf-8-sig")
    (tmp_path / "new/agents/bob").mkdir(parents=True)
    (tmp_path / "new/agents/bob/agent.toml").write_text("# newer\n")

    file = command("backup", "--json").json["file"]
    restored = command("restore", file, "--home", tmp_path / "new")

    assert "workspaces of li:" in restored.out
    assert {name for name in zipfile.ZipFile(file).namelist() if name.startswith("home/")} == {
        *("home/audit.key", "home/postbell.toml", "home/agents/li/agent.toml", "home/agents/bob/agent.toml")
    }
    assert (tmp_path / "new/postbell.toml").read_text() == "# Ours\nrate_limit = 7\n"
    assert (tmp_path / "new/agents/bob/agent.toml").read_text() == "# newer\n"


@pytest.mark.parametrize("name", ["postbell.db", "postbell.db-wal", "audit.key", "nowhere/team.zip"])
def test_a_backup_never_overwrites_what_is_not_a_backup(hub, command, name):
    answer = command("backup", hub.home / name, "--json")
    assert answer.json["code"] == ("backup_failed" if "/" in name else "file_exists")
    assert hub.owner.send("owner", "Still here") and hub.restart().owner.audit.verify().ok


def test_a_backup_that_fails_leaves_the_last_one(hub, tmp_path):
    @contextmanager
    def interrupted(label):
        raise KeyboardInterrupt
        yield

    (folder := tmp_path / "backups").mkdir()
    home = Home.open(hub.home)
    back_up(home, home.database(), folder / "latest.zip")
    before = contents(folder)
    with pytest.raises(KeyboardInterrupt):
        back_up(home, home.database(), folder / "latest.zip", interrupted)
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("damage", "code"),
    [
        ("UPDATE messages SET subject = 'Edited'", "audit_flawed"),
        ("UPDATE blobs SET content = x'00'", "damaged_attachment"),
    ],
)
def test_a_backup_that_would_not_restore_replaces_nothing(hub, command, tmp_path, damage, code):
    hub.owner.send("owner", "Original", attachments=[hub.owner.attach("a.txt", "whole").id])
    (folder := tmp_path / "backups").mkdir()
    command("backup", folder / "latest.zip")
    before = contents(folder)
    with closing(sqlite3.connect(hub.home / "postbell.db")) as store, store:
        store.execute(damage)
    assert command("backup", folder / "latest.zip", "--json").json["code"] == code
    assert contents(folder) == before


def test_a_backup_is_read_back_from_the_file(hub, command, monkeypatch):
    add_table = archive.Writer.add_table
    monkeypatch.setattr(archive.Writer, "add_table", lambda self, table, rows: add_table(self, table, [[], *rows]))
    assert command("backup", "--json").json["code"] == "backup_failed"
    assert contents(hub.home / "backups") == {}


def test_a_backup_needs_a_store_and_its_key(hub, command, tmp_path):
    assert command("backup", "--home", tmp_path / "typo", "--json").json["code"] == "no_store"
    assert command("backup", "--home", tmp_path, "--json").json["code"] == "no_store"
    assert not (tmp_path / "typo").exists() and not (tmp_path / "postbell.db").exists()
    (hub.home / "audit.key").unlink()
    assert command("backup", "--json").json["code"] == "wrong_audit_key"


def test_restoring_over_a_team_needs_it_stopped_and_the_flag_and_keeps_it(make_hub, new_store, command, small_backup):
    hub = make_hub(database=(database := new_store()))
    hub.owner.send("owner", "Displaced")
    assert command("restore", small_backup, "--replace", "--json", database=database).json["code"] == "store_in_use"
    hub.stop()
    assert command("restore", small_backup, "--json", database=database).json["code"] == "store_not_empty"

    kept = command("restore", small_backup, "--replace", "--json", database=database).json["kept"]

    assert [item.subject for item in make_hub(database=database).owner.search("backup").items] == ["From the backup"]
    if database:
        assert command("restore", f"{kept}/postbell.zip", "--home", kept).code == 0
    assert [item.subject for item in make_hub(home=kept, database=None).owner.messages().items] == ["Displaced"]


def test_a_store_that_sqlite_cannot_open_can_be_replaced(make_hub, command, small_backup, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/postbell.db").write_bytes(b"not a database" * 99)
    assert command("restore", small_backup, "--replace").code == 0
    assert make_hub().owner.audit.verify().ok


def test_a_bad_backup_is_refused_and_nothing_is_touched(hub, command, small_backup, tmp_path):
    hub.stop()
    whole, before = small_backup.read_bytes(), contents(hub.home)
    entry = zipfile.ZipFile(small_backup).getinfo("tables/messages.jsonl")
    middle = entry.header_offset + 80 + entry.compress_size // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]

    def code_for(path):
        return command("restore", path, "--replace", "--json").json["code"]

    def changed(name, change):
        return code_for(rewritten(small_backup, tmp_path / "changed.zip", name, change))

    def with_manifest(**fields):
        return changed("manifest.json", lambda text: json.dumps(json.loads(text) | fields))

    for content in (b"", b"hello", whole[: len(whole) // 2], whole[:-10], flipped):
        (tmp_path / "bad.zip").write_bytes(content)
        assert code_for(tmp_path / "bad.zip") == "bad_backup"
    assert code_for(tmp_path / "absent.zip") == code_for(tmp_path) == "no_backup"
    assert with_manifest(format=2, tables="reshaped") == with_manifest(schema="9999") == "backup_too_new"
    assert with_manifest(tables={}) == changed("tables/sessions.jsonl", lambda text: b"") == "bad_backup"
    assert changed("tables/messages.jsonl", lambda text: text.replace(b"From", b"Not")) == "audit_flawed"
    assert changed("home/audit.key", lambda text: b"f" * 64) == "audit_flawed"
    assert contents(hub.home) == before


def test_a_backup_writes_no_file_outside_the_few_that_it_may_hold(command, small_backup, tmp_path):
    odd = rewritten(small_backup, tmp_path / "odd.zip", "home/agents/../agent.toml", lambda text: b"odd")
    assert command("restore", odd, "--json").json["files"] == []


def test_a_team_whose_audit_is_flawed_can_still_be_restored_on_the_record(make_hub, command, small_backup, tmp_path):
    edited = rewritten(small_backup, tmp_path / "e.zip", "tables/messages.jsonl", lambda t: t.replace(b"From", b"Not"))
    assert "1 flaw" in command("restore", edited, "--accept-flaws").out
    hub = make_hub()
    assert hub.events(action="restore")[0].detail["flaws"] == 1
    assert not hub.owner.audit.verify().ok


def test_migrate_store_moves_the_team_with_its_tokens_claims_search_and_audit(make_hub, postgres, command):
    old, url = make_hub(), postgres.new_database()
    team = populate(old)
    before, anchor = everything(old), old.owner.audit.verify().anchor
    (old.home / "postbell.toml").write_text('[channels]\nops = "json://localhost"\n')
    assert command("migrate-store", url, "--json").json["code"] == "store_in_use"
    old.stop()
    assert command("migrate-store", "other.db", "--json").json["code"] == "bad_config"

    assert "The audit verifies" in command("migrate-store", url).out

    settings = Home.open(old.home).settings
    assert (settings.database, settings.channels) == (url, {"ops": "json://localhost"})
    new = make_hub(database=url, now=old.now())
    assert everything(new) == before
    assert new.client(team.li.token).done(team.ids.claimed, "Finished on the new store").state == "done"
    assert [item.id for item in new.owner.search("東京 certif*").items] == [team.ids.pending]
    assert new.owner.audit.verify(anchor).ok and len(new.events(action="migrate_store")) == 1
    (old.home / "postbell.toml").unlink()
    assert command("migrate-store", url, "--json").json["code"] == "store_not_empty"


def test_a_move_that_does_not_verify_leaves_the_new_store_empty(hub, postgres, command):
    hub.owner.send("owner", "Original")
    hub.stop()
    with closing(sqlite3.connect(hub.home / "postbell.db")) as store, store:
        store.execute("UPDATE messages SET subject = 'Edited'")
    url = postgres.new_database()
    assert command("migrate-store", url, "--json").json["code"] == "audit_flawed"
    assert postgres.execute("SELECT count(*) FROM members", url.rpartition("/")[2]) == [(0,)]
    assert not (hub.home / "postbell.toml").exists()


def test_a_new_machine_can_restore_over_its_own_team_in_postgresql(make_hub, postgres, command, small_backup, tmp_path):
    """The old machine took audit.key with it, or a restore was cut off before it wrote that file."""
    url = postgres.new_database()
    assert command("restore", small_backup, database=url).code == 0

    answer = command("restore", small_backup, "--home", tmp_path / "new", "--replace", "--json", database=url)

    assert answer.code == 0, answer.err
    assert command("restore", f"{answer.json['kept']}/postbell.zip", "--home", tmp_path / "old").code == 0
    assert make_hub(home=tmp_path / "new", database=url).owner.audit.verify().ok


def test_a_key_file_that_was_cut_short_does_not_bar_a_restore(hub, make_hub, command, small_backup):
    hub.stop()
    (hub.home / "audit.key").write_text("3f9a")
    assert str(hub.home / "audit.key") in command("backup").err
    assert command("restore", small_backup, "--replace").code == 0
    assert make_hub().owner.audit.verify().ok


def test_a_folder_that_is_not_there_is_not_taken_for_a_file(hub, command, tmp_path):
    assert command("backup", f"{tmp_path}/unmounted/", "--json").json["code"] == "backup_failed"
    assert not (tmp_path / "unmounted").exists()


def test_an_agents_file_is_backed_up_in_any_letter_case_and_wherever_up_found_it(hub, command, tmp_path):
    (tmp_path / "team/li").mkdir(parents=True)
    (tmp_path / "team/li/Agent.TOML").write_text("# li\n")
    record_agents(hub.home, tmp_path / "team")
    command("restore", command("backup", "--json").json["file"], "--home", tmp_path / "new")
    assert (tmp_path / "new/agents/li/agent.toml").read_text() == "# li\n"


def test_a_restore_does_not_hide_an_agents_newer_file_behind_the_backups(hub, command, tmp_path):
    for path in (hub.home / "agents/li/agent.toml", tmp_path / "new/agents/Li/Agent.toml"):
        path.parent.mkdir(parents=True)
        path.touch()
    file = command("backup", "--json").json["file"]
    assert command("restore", file, "--home", tmp_path / "new", "--json").json["files"] == []


def test_a_hub_that_lost_its_store_cannot_back_up_over_the_last_good_backup(hub, command, tmp_path):
    for subject in ("Monday", "Tuesday"):
        hub.owner.send("owner", subject)
        assert command("backup", latest := tmp_path / "latest.zip").code == 0
    hub.stop()
    (hub.home / "postbell.db").unlink()
    (hub.home / "owner.token").unlink()
    hub.start()
    assert command("backup", latest, "--json").json["code"] == "file_exists"
    hub.stop()
    assert command("restore", latest, "--replace", "--json").json["messages"] == 2
    assert command("backup", latest).code == 0


def test_after_a_restore_into_another_database_the_home_uses_that_one(hub, postgres, command, tmp_path):
    file = command("backup", "--json").json["file"]
    hub.owner.send("owner", "Only in the old store")
    hub.stop()
    (hub.home / "postbell.toml").write_text("rate_limit = 7\n")
    token = (hub.home / "owner.token").read_text()
    kept = Path(command("restore", file, "--json", database=postgres.new_database()).json["kept"])
    assert command("backup", tmp_path, "--json").json["messages"] == 0
    assert [(kept / name).read_text() for name in ("owner.token", "postbell.toml.old")] == [token, "rate_limit = 7\n"]


def test_a_restore_into_another_store_leaves_the_home_of_a_live_hub_alone(hub, command, tmp_path):
    file, token = command("backup", "--json").json["file"], (hub.home / "owner.token").read_text()
    assert command("restore", file, "--json", database=tmp_path / "trial.db").json["code"] == "store_in_use"
    assert (hub.home / "owner.token").read_text() == token and not (hub.home / "postbell.toml").exists()


def test_a_forgotten_database_flag_does_not_pick_a_leftover_store(hub, make_hub, command, small_backup, tmp_path):
    hub.stop()
    (hub.home / "owner.token").unlink()
    elsewhere = make_hub(database=str(tmp_path / "elsewhere.db"))
    elsewhere.owner.send("owner", "In the store that is served")
    elsewhere.stop()
    for args in (["backup"], ["restore", small_backup, "--replace"]):
        assert "last served another SQLite file" in command(*args).err
    assert command("backup", "--json", database=tmp_path / "elsewhere.db").json["messages"] == 1
    make_hub()
    assert command("backup", tmp_path, "--json").json["messages"] == 0


def test_a_damaged_attachment_stops_a_restore_or_a_move(hub, postgres, command, tmp_path):
    populate(hub)
    hub.stop()
    with closing(sqlite3.connect(hub.home / "postbell.db")) as store, store:
        store.execute("UPDATE blobs SET content = x'00'")
    restore = ["restore", command("backup", "--accept-flaws", "--json").json["file"], "--home", tmp_path / "new"]
    for args in (restore, ["migrate-store", postgres.new_database()]):
        assert command(*args, "--json").json["code"] == "damaged_attachment"
    assert command(*restore, "--accept-flaws").code == 0


def test_a_team_can_be_moved_after_the_setting_was_changed(hub, postgres, command, monkeypatch):
    hub.owner.send("owner", "Moves")
    hub.stop()
    monkeypatch.setenv("POSTBELL_DATABASE", url := postgres.new_database())
    assert command("migrate-store", postgres.url("other"), "--json").json["code"] == "not_sqlite"
    answer = command("migrate-store", url, "--json")
    assert (answer.json["messages"], answer.err) == (1, "")


def test_a_backup_or_restore_that_is_terminated_leaves_no_draft(hub, command, small_backup, monkeypatch, tmp_path):
    @contextmanager
    def terminated(label):
        assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
        yield lambda done, total: signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(maintenance, "meter", terminated)
    assert command("backup").code == command("restore", small_backup, "--home", tmp_path / "new").code == 130
    assert [*hub.home.glob("backups/*"), *tmp_path.glob("new/.*")] == []


def test_root_leaves_nothing_in_the_home_of_another_users_hub(hub, command, small_backup, monkeypatch, tmp_path):
    hub.stop()
    if os.geteuid() == 0:
        os.chown(hub.home / "audit.key", 10001, -1)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    for args in (["backup"], ["restore", small_backup, "--replace"], ["migrate-store", "postgresql:///unused"]):
        assert command(*args, "--json").json["code"] == "wrong_user"
    assert command("backup", tmp_path / "elsewhere.zip").code == 0


def test_a_draft_is_removed_once_its_maker_is_gone_and_not_before(hub, command, tmp_path):
    with drafts.folder_in(hub.home) as in_use:
        (in_use / "postbell.db").write_text("All the mail")
        abandoned = [shutil.copytree(in_use, place / f"{in_use.name}2") for place in (hub.home, tmp_path)]
        hub.restart()
        assert command("backup", tmp_path / "team.zip").code == 0
        assert [folder.exists() for folder in (in_use, *abandoned)] == [True, False, False]

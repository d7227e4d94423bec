import gzip
import json
import shutil
import zipfile

import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import inspect
from sqlmodel import SQLModel

import postbell.store.tables  # noqa: F401
from postbell.compose import backups
from postbell.compose.home import Home, open_database
from postbell.store import schema
from tests.compose.populate import MADE_AT, STORES, everything
from tests.harness import refused

KEPT = sorted(path.name for path in STORES.iterdir())
MESSAGE_FIELDS = ("sender", "subject", "body", "kind", "priority", "created_at", "due", "attachments")


def described(database):
    with database.engine().begin() as connection:
        found = inspect(connection)
        return {
            table: (
                # In order, because PostgreSQL's inserts go by position.
                [(c["name"], str(c["type"]), c["nullable"], c["default"]) for c in found.get_columns(table)],
                found.get_pk_constraint(table)["constrained_columns"],
                {
                    i["name"]: (i["column_names"], i["unique"], [*map(str, i.get("dialect_options", {}).values())])
                    for i in found.get_indexes(table)
                },
            )
            for table in found.get_table_names()
            if table != "alembic_version" and not table.startswith("search")
        }


def execute(database, *statements):
    with database.engine().begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def test_the_migrations_rebuild_the_schema_of_the_models(new_store, tmp_path):
    migrated, modelled = (open_database(new_store() or str(tmp_path / name)) for name in ("migrated", "modelled"))
    schema.upgrade(migrated)
    with modelled.engine().begin() as connection:
        SQLModel.metadata.create_all(connection)

    found = described(migrated)

    assert found == described(modelled)
    assert "ended_at IS NULL" in str(found["runs"][2]["runs_open"])
    assert schema.tables_at(schema.revisions()[-1]).keys() == SQLModel.metadata.tables.keys()


def test_a_newer_store_is_refused_and_left_alone(make_hub, new_store, command):
    hub = make_hub(database=(url := new_store()))
    hub.stop()
    database = Home.open(hub.home, url).database()
    execute(database, "UPDATE alembic_version SET version_num = '9999'")
    with refused("store_too_new", "Upgrade Postbell"):
        hub.start()
    assert command("backup", "--json", database=url).json["code"] == "store_too_new"
    execute(database, f"UPDATE alembic_version SET version_num = '{schema.revisions()[-1]}'")
    assert hub.start().owner.audit.verify().ok


@pytest.fixture
def next_release(monkeypatch, tmp_path):
    """Calling it gives this program one more migration."""

    def release(sql="ALTER TABLE members ADD COLUMN motto text"):
        shutil.copytree(schema.MIGRATIONS, folder := tmp_path / "migrations")
        (folder / "versions/9000_next.py").write_text(
            f"from alembic import op\nrevision, down_revision = '9000', '{schema.revisions()[-1]}'\n"
            f"def upgrade():\n    op.execute({sql!r})\n"
        )
        monkeypatch.setattr(schema, "MIGRATIONS", folder)

    return release


def test_an_upgrade_backs_up_first_and_the_next_release_restores_that(make_hub, new_store, command, next_release):
    hub, revision = make_hub(database=(url := new_store())), schema.revisions()[-1]
    sent = hub.owner.send("owner", "From the old release").id
    next_release()
    if url:
        with refused("store_in_use", "Stop all the hubs"):
            make_hub(database=url)

    assert hub.restart().owner.show(sent)

    (backup,) = hub.home.glob("backups/before-upgrade-*.zip")
    assert json.loads(zipfile.ZipFile(backup).read("manifest.json"))["schema"] == revision
    assert command("restore", backup, "--home", elsewhere := hub.home.with_name("new")).code == 0
    assert schema.revision_of(Home.open(elsewhere).database()) == "9000"
    assert make_hub(home=elsewhere).owner.show(sent).subject == "From the old release"


def test_an_upgrade_that_cannot_back_up_changes_nothing(hub, next_release):
    hub.stop()
    revision = schema.revisions()[-1]
    next_release()
    (hub.home / "audit.key").unlink()
    with refused("wrong_audit_key"):
        hub.start()
    assert schema.revision_of(Home.open(hub.home).database()) == revision


def test_an_upgrade_that_fails_at_every_restart_keeps_one_backup(make_hub, next_release):
    (hub := make_hub(now=MADE_AT)).stop()
    next_release("DROP TABLE absent")
    home = Home.open(hub.home)
    for _restart in range(2):
        with refused("bad_config"):
            backups.upgrade(home, home.database())
    assert [path.name[-21:] for path in hub.home.glob("backups/*")] == ["-20260601T090000Z.zip"]


def test_a_store_of_the_newest_schema_is_kept_for_later_releases():
    assert schema.revisions()[-1] in KEPT, "Run `python -m tests.compose.populate`."


def read_whole(hub, expected):
    found = everything(hub)
    assert found["attachments"] == expected["attachments"]
    for id, message in expected["messages"].items():
        assert [found["messages"][id][field] for field in MESSAGE_FIELDS] == [message[f] for f in MESSAGE_FIELDS]
        assert id in [item.id for item in hub.owner.search(message["subject"]).items]
        for delivery in message["deliveries"]:
            names = [file["name"] for file in delivery.get("attachments", ())]
            for text in filter(None, (delivery.get("summary"), *names)):
                assert id in [item.id for item in hub.owner.search(text).items], text
    assert hub.owner.audit.verify(expected["anchor"]).ok
    assert {hub.owner.jobs.show(job.id).output_tail for job in hub.owner.jobs.list().items} == {"Built.\n", ""}
    assert "hello\n" in [hub.owner.runs.logs(run.id).output for run in hub.owner.runs.list().items]
    assert [each.subject for each in hub.owner.schedules.list().items] == ["Weekly review"]
    assert [each.name for each in hub.owner.bridges.list().items] == ["folder"]
    assert {agent.name for agent in hub.owner.status().agents} == {"bob", "harvey", "li"}
    assert hub.owner.alerts().items and hub.owner.resume("li") and b"".join(hub.owner.audit.export())
    assert hub.owner.send("li", "Life goes on") and hub.owner.audit.verify().ok
    return found


def states(mail):
    return {(id, row["to"]): row["state"] for id, message in mail["messages"].items() for row in message["deliveries"]}


@pytest.mark.parametrize("revision", KEPT)
def test_a_kept_store_opens_verifies_and_reads_whole(make_hub, tmp_path, revision):
    kept, home = STORES / revision, tmp_path / "home"
    home.mkdir()
    shutil.copy(kept / "audit.key", home)
    (home / "postbell.db").write_bytes(gzip.decompress((kept / "postbell.db.gz").read_bytes()))
    expected = json.loads((kept / "expected.json").read_bytes())

    found = read_whole(make_hub(now=expected["now"]), expected)

    assert states(expected).items() <= states(found).items()
    assert {*states(found).values()} == {"pending", "claimed", "blocked", "done", "failed", "cancelled"}


@pytest.mark.parametrize("revision", KEPT)
def test_a_kept_backup_restores_into_either_store(make_hub, new_store, command, revision):
    url = new_store()
    assert command("restore", STORES / revision / "backup.zip", database=url).code == 0
    expected = json.loads((STORES / revision / "expected.json").read_bytes())
    read_whole(make_hub(database=url, now=expected["now"]), expected)


def test_the_names_of_the_migrations_files_give_their_order():
    assert schema.revisions() == [one.revision for one in ScriptDirectory(schema.MIGRATIONS).walk_revisions()][::-1]

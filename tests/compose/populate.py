"""A team with something in every table.

`python -m tests.compose.populate` keeps one in stores/, named for today's schema, for later releases to open.
Run it once for each schema that is released, and never again for one that has been.
"""

import gzip
import json
import sqlite3
import tempfile
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

from postbell.compose.backups import back_up
from postbell.compose.home import Home
from postbell.store import schema
from postbell.wire.bridges import AddBridge
from postbell.wire.errors import Forbidden
from postbell.wire.jobs import EndJob, StartJob
from postbell.wire.runner_protocol import AgentSpec
from postbell.wire.runs import Heartbeat, Usage
from postbell.wire.team import AddSchedule
from tests.harness import ThreadHub, eventually
from tests.hub.by_hand import HandRunner

STORES = Path(__file__).with_name("stores")
MADE_AT = datetime(2026, 6, 1, 9, tzinfo=UTC).timestamp()
EVERY_BYTE = bytes(range(256)) * 4


def populate(hub):
    owner, li = hub.owner, hub.agent("li")
    hub.agent("harvey")
    owner.send("harvey", "Nobody answers this")
    hub.advance(4000, step=1000)

    def task(subject, body="", **options):
        return owner.send("li", subject, body, **options).id

    ids = SimpleNamespace(
        pending=task("Renew the certificate", "Zürich\t東京 \\N 'quoted' 🔔\r\n", priority="urgent"),
        claimed=task("Audit the firewall", attachments=[owner.attach("rules.bin", EVERY_BYTE).id]),
        done=task("Write the report", expect=["report.txt"]),
        failed=task("Square the circle"),
        cancelled=task("Order the banner", notify=False),
        reassigned=task("Water the plants"),
    )
    ids.blocked = task("Publish the findings", after=[ids.claimed])
    li.claim(ids.claimed)
    li.progress(ids.claimed, "Halfway through the rules")
    li.done(ids.done, "Written", attachments=[li.attach("report.txt", b"All is well.\n").id])
    li.fail(ids.failed, "It cannot be done")
    li.reply(ids.pending, "Which certificate?")
    owner.cancel(ids.cancelled)
    owner.reassign(ids.reassigned, "harvey")
    heartbeat = hub.session("li", "heartbeat")
    heartbeat.report("disk", "The disk is 90% full")
    with suppress(Forbidden):
        heartbeat.done(ids.pending, "Invented")
    owner.schedules.add(AddSchedule("0 9 * * mon", ["li"], "Weekly review"))
    owner.logins.link()

    ended = li.jobs.start(StartJob("Build the site", "make site"))
    hub.client(ended.token).jobs.end(ended.id, EndJob("completed", 0, output="Built.\n"))
    job = li.jobs.start(StartJob("Scan the network", "make scan"))

    runner = HandRunner(hub, AgentSpec("bob", "command", heartbeat=Heartbeat(tick_interval_secs=1800)))
    first = owner.send("bob", "Say hello").id
    (order,) = runner.take()
    hub.client(order.token).done(first, "Hello")
    runner.end(order, exit_code=0, output="hello\n", usage=Usage(120, 30, 0.01))
    ids.in_a_run = owner.send("bob", "Say goodbye").id
    (order,) = runner.take()
    hub.client(order.token).claim(ids.in_a_run)
    return SimpleNamespace(ids=ids, li=li, job=job, order=order)


def add_bridge(hub, folder):
    folder.mkdir()
    hub.owner.bridges.add(
        AddBridge(kind="folder", location=str(folder), members=["li"], poll_seconds=0.05, settle_seconds=0)
    )
    drop(hub, folder, "Dropped in a folder")


def drop(hub, folder, subject):
    (folder / "li" / f"{subject}.md").write_text(f"# {subject}\n\nPlease see to it.\n")
    eventually(lambda: hub.owner.search(subject).items)


def everything(hub):
    """All the mail, and each attachment's content, as clients see them."""
    messages = [hub.http("GET", f"/v1/messages/{item.id}").json for item in hub.owner.messages().items]
    holders = [holder for message in messages for holder in (message, *message["deliveries"])]
    files = {file["name"]: hub.owner.download(file["id"]).hex() for holder in holders for file in holder["attachments"]}
    return {"messages": {message["id"]: message for message in messages}, "attachments": files}


def keep_for_later_releases():
    (kept := STORES / schema.revisions()[-1]).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="postbell-") as scratch:
        hub = ThreadHub(Path(scratch) / "home", now=MADE_AT).start()
        try:
            populate(hub)
            add_bridge(hub, Path(scratch) / "shared")
            expected = {"format": 1, "now": hub.now(), "anchor": hub.owner.audit.verify().anchor, **everything(hub)}
        finally:
            hub.stop()
        home = Home.open(hub.home)
        back_up(home, home.database(), kept / "backup.zip")
        with closing(sqlite3.connect(hub.home / "postbell.db")) as store:
            store.execute("VACUUM")
        (kept / "postbell.db.gz").write_bytes(gzip.compress((hub.home / "postbell.db").read_bytes(), mtime=0))
        (kept / "audit.key").write_bytes(home.key_file.read_bytes())
        (kept / "expected.json").write_text(json.dumps(expected, indent=1, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    keep_for_later_releases()

"""Wrote 0002/home-*.tar.gz: a whole home on each store, left by a hub whose runner had runs and jobs behind it.

It runs on the code of commit 514fa2b, and on no later one:

mkdir old && git archive 514fa2b | tar -x -C old
(cd old && python -m venv .venv && .venv/bin/pip install '.[dev]' \
    && PYTHONPATH=. .venv/bin/python ../tests/compose/earlier/write_homes_0002.py)
"""

import json
import os
import shutil
import signal
import subprocess
import tarfile
import time
from pathlib import Path

from postbell.store import schema
from tests.harness import HubProcess, eventually
from tests.postgres import PostgresServer, find_programs

KEPT = Path(__file__).with_name("0002")
ROOT = Path("/tmp/postbell-team")
WORKER = """\
import json, os, urllib.request


def call(path, body=None):
    headers = {"Authorization": f"Bearer {os.environ['POSTBELL_TOKEN']}"}
    request = urllib.request.Request(os.environ["POSTBELL_URL"] + path, body and json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(request))


for item in call("/v1/inbox")["items"]:
    if item["state"] == "pending":
        call(f"/v1/messages/{item['id']}/done", {"summary": "Seen to"})
print("worked")
"""


def work(hub):
    def say(*words, **options):
        ran = hub.cli(*words, cwd=ROOT, **options)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.strip()

    def send(*words):
        return json.loads(say("send", *words, "--json"))["id"]

    say("agent", "add", "li", "--runtime", "command", "--command", "python3 worker.py")
    (hub.home / "agents/li/workspace/worker.py").write_text(WORKER)
    (ROOT / "figures.csv").write_text("month,total\nMay,12\n")
    bob = hub.agent("bob")
    finished = send("li", "Add up the figures", "--attach", "figures.csv")
    eventually(lambda: hub.delivery(finished).state == "done")

    first = send("bob", "Draft the notes")
    waiter = send("li", "Publish the notes", "--after", first)
    built = say("job", "start", "--summary", "Build", "--", "echo", "Built.", token=bob.token)
    eventually(lambda: hub.owner.jobs.show(built).status == "completed")
    until_told = "until [ -e go ]; do sleep 0.1; done; echo Scanned."
    scan = say("job", "start", "--summary", "Scan", "--", "sh", "-c", until_told, token=bob.token)
    on_a_job = send("bob", "Report on the scan")
    say("block", on_a_job, "--reason", "Waiting for the scan", "--on", scan, token=bob.token)
    say("schedule", "add", "li", "Weekly review", "--cron", "0 9 * * mon")

    (ROOT / "shared").mkdir()
    say("bridge", "add", "folder", "shared")
    eventually((ROOT / "shared/bob").exists)
    (ROOT / "shared/bob/Order paper.md").write_text("# Order paper\n\nTwo boxes.\n")
    eventually(lambda: hub.owner.search("paper").items)
    eventually(lambda: all(run.ended_at for run in hub.owner.runs.list().items))
    say("backup", "backup.zip", **hub.variables)
    mail = [hub.http("GET", f"/v1/messages/{item.id}").json for item in hub.owner.messages().items]
    ids = {"finished": finished, "first": first, "waiter": waiter, "built": built, "scan": scan, "on_a_job": on_a_job}
    return ids | {"mail": mail, "bob": bob.token, "anchor": hub.owner.audit.verify().anchor}


def write(name, database):
    ROOT.mkdir()
    with HubProcess(ROOT / "home", database=database) as hub:
        facts = work(hub)
    hub.log_file.unlink()
    # The job ends while no hub is there to hear of it, and its supervisor is lost, as in a reboot.
    manifest = json.loads((hub.home / f"jobs/active/{facts['scan']}.json").read_bytes())
    (ROOT / "go").touch()
    eventually((hub.home / f"jobs/completed/{facts['scan']}.json").exists)
    os.kill(manifest["supervisor"]["pid"], signal.SIGKILL)
    if database:
        dump = [find_programs() / "pg_dump", "--inserts", "--no-owner", "--file", ROOT / "dump.sql", database]
        subprocess.run(dump, check=True)
    (ROOT / "facts.json").write_text(json.dumps({"format": 1, "root": str(ROOT), "now": time.time(), **facts}))
    with tarfile.open(KEPT / f"home-{name}.tar.gz", "w:gz") as archive:
        archive.add(ROOT, ".")
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    assert schema.revisions()[-1] == "0002"
    write("sqlite", None)
    with PostgresServer() as server:
        write("postgresql", server.new_database())

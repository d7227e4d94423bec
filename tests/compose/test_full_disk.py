"""A real hub on a disk that really fills, where this machine lets a test mount one."""

import resource
import subprocess
import sys
from pathlib import Path

import pytest

from postbell.store import sqlite
from tests import harness
from tests.harness import eventually

BODY = "x" * 40_000
_MOUNT = 'mount -t tmpfs -o size=4m small "$0" && head -c 2000000 /dev/zero > "$0/ballast" && exec "$@"'


def can_mount(folder):
    try:
        return (
            subprocess.run(["unshare", "-rm", "sh", "-c", _MOUNT, folder, "true"], capture_output=True).returncode == 0
        )
    except FileNotFoundError:
        return False


@pytest.fixture
def cramped(start_hub, make_hub, tmp_path, monkeypatch):
    """A hub with little room, and a function that gives it more."""
    (disk := tmp_path / "disk").mkdir()
    if can_mount(disk):
        monkeypatch.setattr(harness, "POSTBELL", ["unshare", "-rm", "sh", "-c", _MOUNT, str(disk), *harness.POSTBELL])
        hub = start_hub(database=disk / "postbell.db")
        return hub, Path(f"/proc/{hub.process.pid}/root{disk}/ballast").unlink
    roomy = sqlite._PRAGMAS
    monkeypatch.setattr(sqlite, "_PRAGMAS", (*roomy, "max_page_count = 300"))
    return make_hub(), lambda: monkeypatch.setattr(sqlite, "_PRAGMAS", roomy)


def fill(hub):
    """Send until refused. Returns the ids that were acknowledged, and the refusal."""
    acknowledged = []
    for _ in range(200):
        answer = hub.http("POST", "/v1/messages", {"to": ["owner"], "subject": "Filler", "body": BODY})
        if answer.status >= 300:
            return acknowledged, answer
        acknowledged.append(answer.json["id"])
    raise AssertionError("the disk never filled")


def stored(hub):
    return [item["id"] for item in hub.http("GET", "/v1/inbox?limit=200").json["items"] if item["subject"] == "Filler"]


def test_a_full_disk_refuses_writes_clearly_serves_reads_and_recovers(cramped):
    hub, make_room = cramped
    acknowledged, refusal = fill(hub)

    assert (refusal.status, refusal.json["code"], refusal.headers["Retry-After"]) == (503, "disk_full", "1")
    assert "Free some space" in refusal.json["detail"]
    assert acknowledged and stored(hub) == acknowledged
    assert hub.owner.show(acknowledged[-1]).body == BODY
    for path in ("/v1/status", "/healthz"):
        answer = hub.http("GET", path)
        assert (answer.status, answer.json["code"]) == (503, "disk_full")

    make_room()
    eventually(lambda: hub.http("GET", "/v1/status").status == 200)
    eventually(
        lambda: hub.http("POST", "/v1/messages", {"to": ["owner"], "subject": "Again", "body": BODY}).status < 300
    )
    assert stored(hub) == acknowledged and hub.owner.audit.verify().ok


def test_a_hub_that_is_killed_while_it_cannot_write_loses_nothing_acknowledged(start_hub, monkeypatch):
    limited = f"import os, resource, sys; resource.setrlimit({resource.RLIMIT_FSIZE}, (2**21,) * 2); "
    with monkeypatch.context() as patch:
        launch = [sys.executable, "-c", limited + "os.execv(sys.argv[1], sys.argv[1:])"]
        patch.setattr(harness, "POSTBELL", [*launch, *harness.POSTBELL])
        hub = start_hub()
    acknowledged, refusal = fill(hub)
    assert acknowledged and refusal.status == 503 and "disk" in refusal.json["detail"]

    hub.kill()
    hub.start()

    assert stored(hub) == acknowledged and hub.owner.audit.verify().ok

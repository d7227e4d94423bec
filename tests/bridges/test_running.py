"""Setting bridges up, their failures, and running them inside hubs."""

import json
import os
import subprocess
import sys

import pytest

from postbell.cli import COMMANDS
from postbell.cli.root import Root
from postbell.wire.bridges import AddBridge
from postbell.wire.errors import Conflict, Forbidden, Invalid, NotFound, Unauthorized
from tests.bridges.drive_standin import FOLDER, LOST
from tests.harness import eventually

ENTRY = "## [NEW] bob → li: Count the stock\nBoth warehouses.\n"
QUICK = {"poll_seconds": 0.05, "settle_seconds": 0.1}


def test_adding_makes_a_folder_per_member_and_later_members_get_theirs(rig):
    assert (rig.added.folders, rig.added.warnings, rig.bridge().state) == (["bob", "li", "owner"], [], "working")
    rig.owner.members.add("harvey")
    rig.poll()
    assert (rig.place.names(), rig.place.names("harvey")) == (["bob", "harvey", "li", "owner"], ["POSTBELL.md"])


def test_a_bridge_neither_posts_nor_mirrors_for_members_that_it_does_not_serve(make_rig, place):
    rig = make_rig(place)
    place.write("Li/inbox.md", ENTRY + "## [NEW] li → bob: Lock up\n")
    place.write("bob/task.txt", "Not read.")
    place.write("loose.txt", "In nobody's folder.")
    rig.owner.send("bob", "Private")
    rig.add(members=["@LI"]).settle()
    assert "not read: bob" in rig.added.warnings[0]
    assert "not read: loose.txt" in rig.added.warnings[1]
    place.delete("loose.txt")
    assert (rig.subjects("bob"), place.names("bob"), place.names()) == (["Private"], ["task.txt"], ["Li", "bob"])
    assert rig.subjects("li") == ["Count the stock", "Not sent: li/inbox.md"]


def test_an_expired_sign_in_is_a_broken_bridge_with_an_alert_until_someone_signs_in_again(drive_rig, google):
    rig = drive_rig
    rig.place.write("li/before.txt", "Sent in good time.")
    rig.settle()
    google.revoked = True
    google.tokens.clear()
    rig.place.write("li/during.txt", "Sent in the outage.")
    rig.settle()
    (alert,) = rig.alerts()
    assert ("expired or revoked" in alert.text, "postbell bridge login drive" in alert.remedy) == (True, True)
    assert any(alert.text in warning for warning in rig.owner.status().warnings)
    assert (rig.bridge().state, rig.events("unverified_claim")) == ("failing", [])
    with pytest.raises(Invalid, match="expired or revoked"):
        rig.owner.bridges.login("drive", google.user | {"refresh_token": "no better"})
    assert "no better" not in (rig.hub.home / "bridges" / "drive.json").read_text()

    google.revoked = False
    rig.owner.bridges.login("drive", google.user | {"refresh_token": "fresh"})
    rig.settle()
    assert (rig.subjects("li"), rig.alerts(), google.grants[-1]["refresh_token"]) == (["before", "during"], [], "fresh")


def test_a_folder_that_is_away_is_one_alert_and_not_a_deletion(rig):
    rig.place.write("li/before.txt", "Sent in good time.")
    rig.settle()
    rig.place.set_reachable(False)
    rig.place.write("li/during.txt", "Sent in the outage.")
    rig.settle()
    assert len(rig.alerts()) == 1
    rig.place.set_reachable(True)
    rig.settle()
    assert (rig.subjects("li"), rig.alerts(), rig.events("unverified_claim")) == (["before", "during"], [], [])
    assert len(rig.events("alert")) == 1


def test_an_empty_mount_point_is_one_alert_and_nothing_is_built_in_it(disk_rig):
    rig, mount_point = disk_rig, disk_rig.place.root
    rig.place.write("li/before.txt", "Sent in good time.")
    rig.settle()
    rig.place.set_reachable(False)
    mount_point.mkdir()
    rig.place.write("li/during.txt", "Sent in the outage.")
    rig.settle()
    rig.restart()
    rig.settle()
    with pytest.raises(Invalid, match="is empty"):
        rig.owner.bridges.check("folder")
    (alert,) = rig.alerts()
    assert (str(mount_point) in alert.text, rig.bridge().state, [*mount_point.iterdir()]) == (True, "failing", [])
    rig.place.set_reachable(True)
    rig.settle()
    assert (rig.subjects("li"), rig.alerts(), rig.events("unverified_claim")) == (["before", "during"], [], [])


def test_a_folder_that_was_emptied_on_purpose_is_built_again_once_it_holds_a_members_folder(disk_rig):
    for member in disk_rig.place.names():
        disk_rig.place.delete(member)
    disk_rig.settle()
    (disk_rig.place.root / "li").mkdir()
    disk_rig.settle()
    assert (disk_rig.place.names(), disk_rig.alerts()) == (["bob", "li", "owner"], [])


def test_one_unreadable_folder_is_an_alert_and_holds_up_no_other_member(disk_rig, monkeypatch):
    rig, real_open = disk_rig, os.open

    def open_all_but_bobs(path, *args, **options):  # Permission bits would not stop a test that runs as root.
        if path == "bob":
            raise PermissionError(13, "Permission denied")
        return real_open(path, *args, **options)

    rig.place.write("bob/before.txt", "Sent in good time.")
    rig.settle()
    rig.place.write("bob/during.txt", "Seen, but not yet read.")
    rig.poll()
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", open_all_but_bobs)
        rig.place.write("li/inbox.md", ENTRY)
        rig.owner.send("bob", "Lock up")
        rig.settle()
        assert "Count the stock" in rig.place.read("li/POSTBELL.md")
        assert "bob: Permission denied" in rig.alerts()[0].text
    rig.settle()
    assert (rig.subjects("bob"), rig.alerts()) == (["before", "Lock up", "during"], [])
    assert ("Lock up" in rig.place.read("bob/POSTBELL.md"), rig.events("unverified_claim")) == (True, [])


def test_a_drive_folder_in_the_trash_is_a_broken_bridge(drive_rig):
    drive_rig.place.delete("")
    drive_rig.poll()
    assert "in the trash" in drive_rig.alerts()[0].text


def test_where_creating_is_refused_the_check_explains_and_one_made_file_holds_the_mirror(make_rig, place):
    rig = make_rig(place)
    place.write("li/inbox.md", ENTRY)
    place.allow_creating(False)
    rig.add(members=["li"]).settle()
    (warning,) = rig.added.warnings
    assert ("shared drive" if place.kind == "drive" else "Let the hub's user write") in warning
    assert "POSTBELL.md" in warning
    assert "POSTBELL.md" in rig.alerts()[0].remedy
    (task,) = rig.mail("li")

    place.write("li/POSTBELL.md", "")
    rig.settle()
    assert (rig.alerts(), rig.owner.bridges.check(place.kind).warnings) == ([], [])
    assert "> Both warehouses." in place.read("li/POSTBELL.md")
    place.write("li/POSTBELL.md", place.read("li/POSTBELL.md").replace("**State:** pending", "**State:** done"))
    rig.settle()
    assert [event.message for event in rig.events("unverified_claim")] == [task.id]
    rig.li.done(task.id, "412 crates.")
    rig.poll()
    assert ("> 412 crates." in place.read("li/POSTBELL.md"), place.names("li/postbell")) == (True, [])

    place.allow_creating(True)
    rig.owner.send("li", "Order labels")
    rig.poll(after=60)
    assert f"{task.id}.md" in place.names("li/postbell")


def test_a_shared_drive_that_drops_replies_and_limits_rates_still_gets_each_thing_once(make_rig, drive, google):
    google.shared_drive, google.page_size, google.empty_pages = "shared-drive-1", 1, True
    rig = make_rig(drive).add()
    drive.write("li/inbox.md", ENTRY)
    for method in ("changes.list", "files.get", "files.create", "files.update"):
        google.faults += [(method, LOST), (method, (429, "rateLimitExceeded")), *[(method, (500, "backendError"))] * 3]
    for _ in range(6):
        rig.poll(after=rig.SETTLE)
    (task,) = rig.mail("li")
    assert (google.faults, rig.alerts(), drive.names("li/postbell")) == ([], [], [f"{task.id}.md"])
    assert drive.names("li") == ["POSTBELL.md", "inbox.md", "postbell"]


def test_a_folder_moved_in_with_its_files_is_read(drive_rig, google):
    folder = google.put("elsewhere", "LI", mime=FOLDER)
    google.put(folder.id, "task.txt", b"Count the stock.")
    drive_rig.settle()
    assert drive_rig.mail("li") == []
    google.change(folder, parent=google.root)
    drive_rig.settle()
    assert drive_rig.subjects("li") == ["task"]


def test_credentials_are_private_stay_out_of_the_store_and_go_with_the_bridge(drive_rig):
    home = drive_rig.hub.home
    assert (home / "bridges" / "drive.json").stat().st_mode & 0o777 == 0o600
    assert "refresh-secret" not in str([drive_rig.added, drive_rig.hub.events()])
    search = (
        "import sys, pathlib; sys.exit(any(b'refresh-secret' in pathlib.Path(p).read_bytes() for p in sys.argv[1:]))"
    )
    # In another process: closing the database's file in this one would drop the hub's locks.
    subprocess.run([sys.executable, "-c", search, *home.glob("postbell.db*")], check=True)
    drive_rig.owner.bridges.remove("drive")
    assert [*(home / "bridges").iterdir()] == []


def test_a_hub_without_the_credentials_says_how_to_get_them(drive_rig):
    (drive_rig.hub.home / "bridges" / "drive.json").unlink()
    drive_rig.restart()
    drive_rig.poll()
    assert "copy bridges/drive.json" in drive_rig.alerts()[0].remedy


def test_a_folder_that_is_added_again_under_another_name_sends_nothing_twice(rig):
    rig.place.write("li/inbox.md", ENTRY)
    rig.settle()
    rig.owner.bridges.remove(rig.place.kind)
    with pytest.raises(Unauthorized):
        rig.worker.poll()
    rig.add(members=["bob"]).settle()
    rig.owner.bridges.remove(rig.place.kind)
    rig.add(name="shared").settle()
    assert (rig.subjects("li"), rig.events("unverified_claim")) == (["Count the stock"], [])


def test_a_worker_that_has_been_replaced_can_store_nothing(disk_rig):
    replaced = disk_rig.worker
    disk_rig.restart()
    with pytest.raises(Unauthorized):
        replaced.poll()


def test_a_file_that_was_imported_is_not_sent_again_by_a_bridge(disk_rig):
    disk_rig.place.write("li/tasks.csv", "assignee,title\nli,Sweep\n,Mop\n")
    assert Root(COMMANDS).run(["import", str(disk_rig.place.root / "li" / "tasks.csv"), "--to", "li"]) == 0
    disk_rig.settle()
    assert disk_rig.subjects("li") == ["Sweep", "Mop"]


def test_a_bridge_that_cannot_work_is_refused_with_the_reason(disk_rig, google, tmp_path):
    drive = {"kind": "drive", "location": google.root, "credentials": google.user}
    other = {"kind": "folder", "location": str(tmp_path / "other"), "name": "other"}
    for request, refusal, words in (
        (other | {"location": "relative"}, Invalid, "full path"),
        (other | {"location": str(tmp_path)}, Invalid, "hub's home"),
        (other | {"location": str(tmp_path / "no" / "such")}, Invalid, "Cannot open"),
        (other | {"location": disk_rig.place.location + "/li"}, Conflict, "already uses"),
        (other | {"name": "li"}, Conflict, "taken"),
        (other | {"members": ["lii"]}, NotFound, "Did you mean li"),
        (drive | {"name": "../owner"}, Invalid, "cannot be a name"),
        (drive | {"location": "not-shared-with-us"}, Invalid, "share the folder with bridge@example.com"),
        (drive | {"credentials": None}, Invalid, "needs `credentials`"),
        (drive | {"credentials": {"type": "external_account"}}, Invalid, "neither"),
    ):
        with pytest.raises(refusal, match=words):
            disk_rig.owner.bridges.add(AddBridge(**request))
    with pytest.raises(Forbidden, match="admin"):
        disk_rig.li.bridges.add(AddBridge(**other))
    assert [bridge.name for bridge in disk_rig.owner.bridges.list().items] == ["folder"]
    assert ([*disk_rig.hub.home.rglob("*owner.json")], (tmp_path / "other").exists()) == ([], False)


def test_an_add_that_is_retried_makes_one_bridge(hub, disk):
    request, key = {"kind": "folder", "location": disk.location}, {"Idempotency-Key": "once"}
    assert [hub.http("POST", "/v1/bridges", request, headers=key).status for _ in range(2)] == [201, 201]
    assert len(hub.events(action="bridge_add")) == 1


def test_the_commands_run_a_bridge_from_adding_to_removing(make_hub, google, drive, tmp_path, cli):
    def run(*args):
        ran = cli("bridge", *args, code=None)
        return ran.code, ran.out + ran.err

    li = make_hub(drive_url=google.url).agent("li")
    (tmp_path / "user.json").write_text(json.dumps(google.user))
    add = ["add", "drive", "--folder", f"https://drive.google.com/drive/folders/{google.root}"]
    assert "--credentials FILE" in run(*add)[1]
    code, said = run(*add, "--credentials", str(tmp_path / "user.json"), "--poll", "0.05", "--settle", "0.1")
    assert (code, "li, owner" in said) == (0, True)
    drive.write("li/inbox.csv", "title,deadline\nSweep,\nMop,sometime\n")
    assert li.show(li.wait(30).messages[0]).subject == "Sweep"
    assert "li/inbox.csv:3:" in run("list")[1]
    drive.write("harvey/task.txt", "For nobody.")
    assert run("check", "drive")[0] == 1
    assert run("login", "drive", "--credentials", str(tmp_path / "user.json"))[0] == 0
    assert run("remove", "drive")[0] == 0
    assert json.loads(run("list", "--json")[1])["items"] == []


def test_a_killed_hub_carries_on_and_never_imports_googles_libraries(start_hub, disk, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    hub = start_hub()
    li = hub.agent("li")
    hub.owner.bridges.add(AddBridge(kind="folder", location=disk.location, **QUICK))
    # More rows than one commit takes, so that the kill can fall between two.
    disk.write("li/tasks.csv", "assignee,title\n" + "".join(f"li,Task {number}\n" for number in range(210)))
    li.wait(30)
    hub.kill()
    hub.start()
    eventually(lambda: len([name for name in disk.names("li/postbell") if name.endswith(".md")]) >= 210, timeout=90)
    assert (hub.owner.status().open, hub.events(action="unverified_claim")) == (210, [])
    assert ("postbell.bridges.engine" in hub.log(), "google.auth" in hub.log()) == (True, False)


def test_on_postgresql_only_the_leader_runs_a_bridge_and_the_next_takes_over(make_hub, postgres, disk, tmp_path):
    settings = {"database": postgres.new_database(), "audit_key": "ab" * 32}
    first = make_hub(**settings)
    second = make_hub(home=tmp_path / "second", **settings)
    second.owner.members.add("li")
    li = second.session("li")
    second.owner.bridges.add(AddBridge(kind="folder", location=disk.location, **QUICK))
    disk.write("li/inbox.md", ENTRY)
    (task,) = li.wait(30).messages
    eventually(lambda: disk.names("li/postbell"))
    first.stop()
    disk.write("li/inbox.md", ENTRY.replace("NEW", "DONE") + "## [NEW] bob → li: Order labels\n")
    eventually(lambda: "Order labels" in disk.read("li/POSTBELL.md"))
    li.done(task, "412 crates.")
    eventually(lambda: "done by li" in disk.read(f"li/postbell/{task}.md"))
    assert [item.subject for item in li.inbox().items if item.kind == "task"] == ["Order labels"]
    assert [event.message for event in second.events(action="unverified_claim")] == [task]
    assert len([event for event in second.events(action="session_open") if event.recipient == "folder"]) == 2
    assert second.owner.audit.verify().ok

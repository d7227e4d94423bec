"""A shared folder shows a person's mail only when they are named, and shows none to the machine's other users."""

import os

import pytest

from postbell.bridges import folder
from postbell.hub.bridges import mirroring


@pytest.fixture(autouse=True)
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def open_to_all(root):
    return [path for path in root.rglob("*") if path.is_file() and path.stat().st_mode & 0o007]


def test_a_person_who_is_not_named_gets_dropped_files_but_no_mirror(rig):
    rig.li.send("owner", "Your salary")
    rig.place.write("owner/sign.txt", "Sign the lease.")
    rig.settle()
    assert (rig.subjects("owner"), rig.place.names("owner")) == (["Your salary", "sign"], ["POSTBELL.md", "sign.txt"])
    index = rig.place.read("owner/POSTBELL.md")
    assert ("salary" in index, "--member" in index) == (False, True)


def test_a_named_person_is_mirrored_out_of_other_users_sight(make_rig, disk):
    rig = make_rig(disk).add(members=["owner"])
    id = rig.li.send("owner", "Your salary").id
    rig.poll()
    assert "Your salary" in disk.read(f"owner/postbell/{id}.md")
    assert (open_to_all(disk.root), (disk.root / "owner").stat().st_mode & 0o007) == ([], 0)


def test_a_mirror_that_showed_everything_to_everyone_is_put_right(make_rig, disk, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(mirroring, "mirrors", lambda *_: True)
        earlier.setattr(folder, "_FILE_MODE", 0o647)
        rig = make_rig(disk).add()
        rig.li.send("owner", "Your salary")
        rig.owner.send("li", "Count the stock")
        rig.poll()
    assert len(disk.names("owner/postbell")) == 1
    rig.restart()
    rig.settle()
    rig.settle()
    assert (disk.names("owner/postbell"), "salary" in disk.read("owner/POSTBELL.md")) == ([], False)
    assert (open_to_all(disk.root), rig.subjects("li"), rig.events("unverified_claim")) == ([], ["Count the stock"], [])

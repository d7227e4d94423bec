"""A new kind of bridge is one module and its name in BridgeKind. Any other kind is refused."""

import sys
from typing import Literal

import pytest

from postbell import bridges
from postbell.bridges import access
from postbell.bridges.setup import Setup
from postbell.wire.bridges import AddBridge
from postbell.wire.errors import Invalid

MODULE = """
from postbell.bridges.backend import Kind
from postbell.bridges.folder import Folder

KIND = Kind(
    lambda location, home: location.removeprefix("attic:"),
    lambda location, *_: Folder(location),
    poll_secs=7,
    settle_secs=2,
    longest_backoff_secs=9,
)
"""


@pytest.fixture
def attic(make_rig, disk, tmp_path, monkeypatch):
    """It is added behind the HTTP front, whose decoder was compiled before the name was registered."""
    (tmp_path / "attic.py").write_text(MODULE)
    monkeypatch.setattr(bridges, "__path__", [*bridges.__path__, str(tmp_path)])
    monkeypatch.setattr(access, "BridgeKind", Literal["drive", "folder", "attic"])
    rig = make_rig(disk)
    hub = rig.hub
    setup = Setup(hub.hub, hub.home, hub.run(hub.hub.authenticate(hub.owner_token)), None)
    rig.added = hub.run(setup.add(AddBridge(kind="attic", location=f"attic:{disk.location}")))
    rig.restart()
    yield rig
    del sys.modules["postbell.bridges.attic"]


def test_a_new_kind_carries_mail(attic, disk):
    disk.write("li/Sweep up.md", "Please.")
    attic.settle()
    assert attic.subjects("li") == ["Sweep up"]
    assert (attic.bridge().kind, attic.bridge().poll_seconds) == ("attic", 7)


def test_a_stored_kind_that_this_hub_does_not_know_fails_and_says_so(attic, monkeypatch):
    monkeypatch.setattr(access, "BridgeKind", Literal["drive", "folder"])
    attic.poll()
    assert attic.bridge().problem == "This hub knows no bridge of the kind 'attic'."
    with pytest.raises(Invalid, match="postbell bridge remove attic"):
        attic.owner.bridges.check("attic")
    attic.owner.bridges.remove("attic")


def test_an_unknown_kind_cannot_be_added(make_rig, disk):
    with pytest.raises(Invalid, match=r"cannot be 'dropbox'.*drive, folder"):
        make_rig(disk).owner.bridges.add(AddBridge(kind="dropbox", location=disk.location))

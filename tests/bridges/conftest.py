import pytest

from postbell.bridges import service
from tests.bridges.drive_standin import Google
from tests.bridges.places import OnDisk, OnDrive
from tests.bridges.rig import Rig


@pytest.fixture
def google(monkeypatch):
    """The stand-in. Every hub here gets its address as `drive_url`, and every credential as `token_uri`."""
    google = Google()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
    yield google
    google.close()


@pytest.fixture
def disk(tmp_path, monkeypatch):
    return OnDisk(tmp_path / "shared", monkeypatch)


@pytest.fixture
def drive(google):
    return OnDrive(google)


@pytest.fixture(params=["disk", "drive"])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def make_rig(make_hub, google, monkeypatch):
    async def leave_bridges_to_the_test(*_):
        pass

    monkeypatch.setattr(service, "_match", leave_bridges_to_the_test)
    rigs = []

    def make(place):
        rigs.append(Rig(make_hub(now=1_800_000_000, drive_url=google.url), place))
        return rigs[-1]

    monkeypatch.setattr("postbell.bridges.drive.random.random", lambda: -1)  # No pause between tries.
    yield make
    for rig in rigs:
        rig.close()


@pytest.fixture
def rig(make_rig, place):
    return make_rig(place).add()


@pytest.fixture
def disk_rig(make_rig, disk):
    return make_rig(disk).add()


@pytest.fixture
def drive_rig(make_rig, drive):
    return make_rig(drive).add()

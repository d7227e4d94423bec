import pytest

from tests.bridges.drive_standin import Google
from tests.bridges.places import OnDisk, OnDrive


@pytest.fixture
def google(monkeypatch):
    """The stand-in. Everything that could name Google's own servers names it instead."""
    google = Google()
    monkeypatch.setenv("POSTBELL_DRIVE_URL", google.url)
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

import pytest

from postbell.files import default_home


@pytest.fixture(autouse=True)
def own_home(_own_home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return default_home()


@pytest.fixture
def owner(hub):
    return hub.owner


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "a project").mkdir()
    return path


@pytest.fixture
def contents():
    return lambda folder: {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

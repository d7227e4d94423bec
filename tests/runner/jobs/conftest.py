import pytest

from tests.runner.jobs.desk import Desk


@pytest.fixture
def desk(hub, tmp_path, monkeypatch, capsys):
    desk = Desk(hub, tmp_path / "work", monkeypatch, capsys)
    yield desk
    desk.clear()

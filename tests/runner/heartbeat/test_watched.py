import os

import pytest

from postbell.runner.heartbeat.watched import LISTED, READ_BYTES, Watched
from postbell.wire.errors import Forbidden, Invalid


@pytest.fixture
def logs(tmp_path):
    for name in ("logs", "logs-private"):
        (tmp_path / name).mkdir()
    (tmp_path / "logs-private/secret").write_text("secret")
    return tmp_path / "logs"


@pytest.fixture
def watched(logs):
    return Watched(logs.parent, [logs])


@pytest.mark.parametrize("verb", ["listing", "read", "tail"])
@pytest.mark.parametrize(
    "path",
    [".", "logs/..", "logs/../logs-private/secret", "{top}/logs-private/secret", "logs/file-link", "logs/door/secret"],
)
def test_no_spelling_of_a_path_leaves_the_watched_folder(logs, watched, verb, path):
    (logs / "file-link").symlink_to("../logs-private/secret")
    (logs / "door").symlink_to(logs.parent / "logs-private")
    with pytest.raises(Forbidden, match="Use one of: logs"):
        getattr(watched, verb)(path.format(top=logs.parent))


def test_a_link_swapped_in_after_the_check_is_not_followed(logs, watched, monkeypatch):
    (logs / "day").mkdir()
    realpath = os.path.realpath

    def check_then_swap(path):
        real = realpath(path)
        (logs / "day").rmdir()
        (logs / "day").symlink_to("../logs-private")
        return real

    with monkeypatch.context() as patch, pytest.raises(Invalid, match="Cannot read"):
        patch.setattr(os.path, "realpath", check_then_swap)
        watched.read("logs/day/secret")


def test_links_that_stay_inside_are_followed(logs, watched):
    (logs / "app.1").write_text("hello")
    (logs / "latest").symlink_to("app.1")
    assert watched.read("logs/latest")["text"] == "hello"


def test_a_single_file_can_be_watched_without_its_neighbours(logs):
    for name in ("a", "b"):
        (logs / name).write_text(name)
    watched = Watched(logs, [logs / "a"])
    assert watched.tail("a")["text"] == "a"
    assert watched.listing("a")["entries"][0]["size"] == 1
    with pytest.raises(Forbidden):
        watched.read("b")


@pytest.mark.parametrize("path", ["logs/pipe", "logs", "logs/missing", "logs/a\0b", "logs/loop", "logs/" + "x" * 9000])
def test_what_is_not_a_readable_file_is_refused_without_waiting(logs, watched, path):
    os.mkfifo(logs / "pipe")
    (logs / "loop").symlink_to("loop")
    with pytest.raises(Invalid):
        watched.read(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_long_file_comes_in_pages_that_join_up(logs, watched, encoding):
    text = "".join(f"line {n}: 5€ déjà\r\n" for n in range(2000))
    (logs / "app").write_bytes(text.encode(encoding))
    pages = [watched.read("logs/app")]
    while offset := pages[-1]["next_offset"]:
        pages.append(watched.read("logs/app", offset))
    assert max(len(page["text"]) for page in pages) <= READ_BYTES
    assert "".join(page["text"] for page in pages) == text
    assert ("windows-1252" in pages[0].get("note", "")) == (encoding == "cp1252")
    assert watched.tail("logs/app", 2)["text"] == "line 1998: 5€ déjà\nline 1999: 5€ déjà"


def test_the_tail_of_a_huge_log_is_bounded(logs, watched):
    with (logs / "huge").open("wb") as file:
        file.write(b"start\n" * 100)
        file.seek(2**33)
        file.write(b"noise\n" * 5000 + b"ERROR disk full\n")
    text = watched.tail("logs/huge", 10**9)["text"]
    assert text.endswith("noise\nERROR disk full") and text.startswith("noise\n") and len(text) <= READ_BYTES


def test_a_large_folder_shows_its_newest_entries_and_its_true_size(logs, watched):
    for n in range(LISTED + 5):
        (logs / str(n)).touch()
        os.utime(logs / str(n), (n, n))
    listing = watched.listing("logs")
    assert [entry["name"] for entry in listing["entries"]] == [str(n) for n in range(LISTED + 4, 4, -1)]
    assert listing["total"] == LISTED + 5

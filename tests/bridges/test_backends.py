"""What every back end promises, and what is peculiar to each."""

import os

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from postbell.bridges import drive as drive_backend
from postbell.bridges.backend import MAX_FILE_BYTES, Broken, Refused, Stale, Unreadable
from postbell.wire.errors import Invalid
from tests.bridges.drive_standin import DOC, LOST


def only(backend, folder=None):
    (file,) = backend.children(folder or backend.root)
    return file


def create(backend, name, content, parent=None):
    parent = parent or backend.root
    return backend.create(backend.new_id(parent, name), parent, name, content)


def test_what_is_created_can_be_listed_read_updated_and_removed(place):
    backend = place.backend()
    folder = create(backend, "li", None)
    file = create(backend, "l'été 100%.md", "één\r\ntwo\n".encode(), folder.id)
    assert (only(backend), only(backend, folder.id), backend.find(file.id)) == (folder, file, file)
    assert backend.read(file) == ("l'été 100%.md", "één\r\ntwo\n".encode())

    updated = backend.update(file, b"three")
    assert updated.version != file.version
    assert place.read("li/l'été 100%.md") == "three"
    backend.remove(updated)
    assert (backend.children(folder.id), backend.find(file.id)) == ([], None)


def test_creating_again_with_the_same_id_makes_one_file(place):
    backend = place.backend()
    file = create(backend, "a.md", b"mine")
    assert backend.create(file.id, backend.root, "a.md", b"mine") == file
    with pytest.raises(Stale):
        backend.create(file.id, backend.root, "a.md", b"other")
    assert (place.names(), place.read("a.md")) == (["a.md"], "mine")


def test_a_version_that_someone_has_replaced_is_not_read_overwritten_or_removed(place):
    backend = place.backend()
    file = create(backend, "a.md", b"mine")
    place.write("a.md", "theirs")
    for act in (backend.read, backend.remove, lambda file: backend.update(file, b"mine again")):
        with pytest.raises(Stale):
            act(file)
    assert (place.names(), place.read("a.md")) == (["a.md"], "theirs")


def test_where_creating_is_refused_an_existing_file_can_still_be_updated(place):
    place.write("a.md", "a long first version")
    place.allow_creating(False)
    backend = place.backend()
    with pytest.raises(Refused):
        create(backend, "b.md", b"new")
    backend.update(only(backend), b"short")
    assert (place.names(), place.read("a.md")) == (["a.md"], "short")


def test_a_root_that_cannot_be_reached_is_broken_and_not_empty(place):
    backend = place.backend()
    place.set_reachable(False)
    for act in (backend.connect, lambda: backend.children(backend.root)):
        with pytest.raises(Broken):
            act()


def test_a_file_past_the_limit_is_not_read(place):
    place.write("huge.bin", bytes(MAX_FILE_BYTES + 1))
    backend = place.backend()
    with pytest.raises(Unreadable, match="10 MiB"):
        backend.read(only(backend))


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("../private.txt")])
def test_links_and_special_files_are_never_opened(disk, make):
    (disk.root.parent / "private.txt").write_text("private")
    disk.write("a.md", "plain")
    backend = disk.backend()
    listed = only(backend)
    disk.delete("a.md")
    make(disk.root / "a.md")
    for act in (backend.read, lambda file: backend.update(file, b"x")):
        with pytest.raises(Stale):
            act(listed)
    with pytest.raises(Unreadable, match="never followed"):
        backend.read(only(backend))
    assert (disk.root.parent / "private.txt").read_text() == "private"


def test_a_folder_swapped_for_a_link_is_not_entered(disk, tmp_path):
    backend = disk.backend()
    folder = create(backend, "li", None)
    (tmp_path / "private").mkdir()
    (tmp_path / "private" / "key").write_text("private")
    disk.delete("li")
    (disk.root / "li").symlink_to(tmp_path / "private")
    assert backend.children(folder.id) == []
    with pytest.raises(Stale):
        create(backend, "a.md", b"x", folder.id)
    for name in ("..", "../a.md"):
        with pytest.raises(Broken):
            create(backend, name, b"x")
    assert [path.name for path in (tmp_path / "private").iterdir()] == ["key"]


@pytest.mark.parametrize("shared_drive", [None, "shared-drive-1"])
def test_short_and_empty_pages_are_followed_to_the_end(drive, google, shared_drive):
    google.shared_drive, google.page_size, google.empty_pages = shared_drive, 2, True
    backend = drive.backend()
    cursor = backend.changes(None).cursor
    for number in range(5):
        drive.write(f"{number}.md", "text")
    google.delete(drive.item("4.md"))
    changes = backend.changes(cursor)
    assert [file and file.name for file in changes.files.values()] == ["0.md", "1.md", "2.md", "3.md", None]
    assert len(backend.children(backend.root)) == 4
    assert backend.changes(changes.cursor).files == {}
    assert backend.read(create(backend, "new.md", b"text"))[1] == b"text"


def test_passing_faults_are_retried_at_widening_intervals(drive, google):
    faults = [(429, "rateLimitExceeded"), (403, "userRateLimitExceeded"), (500, "internalError"), LOST]
    google.faults = [("files.list", fault) for fault in faults]
    drive.write("a.md", "text")
    assert only(drive.backend()).name == "a.md"
    assert len(drive.pauses) == 4
    assert drive.pauses == sorted(drive.pauses)


def test_a_final_refusal_is_not_retried(drive, google):
    google.faults = [("files.create", (403, "insufficientFilePermissions"))]
    with pytest.raises(Refused, match="Editor"):
        create(drive.backend(), "a.md", b"text")
    assert drive.pauses == []


def test_a_create_whose_reply_is_lost_makes_one_file(drive, google):
    google.faults = [("files.create", LOST)]
    assert create(drive.backend(), "a.md", b"text").name == "a.md"
    assert (drive.names(), google.requests.count("files.create")) == (["a.md"], 2)


def test_an_expired_access_token_is_refreshed_and_a_revoked_grant_is_explained(drive, google):
    backend = drive.backend()
    backend.connect()
    google.tokens.clear()
    assert backend.connect() == "bridge@example.com"
    google.tokens.clear()
    google.revoked = True
    with pytest.raises(Broken, match=r"expired or revoked.*bridge login"):
        backend.connect()


def test_a_service_account_signs_in_with_its_key(drive, google):
    encoding = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    key = rsa.generate_private_key(65537, 2048).private_bytes(*encoding).decode()
    account = {"type": "service_account", "client_email": "robot@example.com", "token_uri": f"{google.url}/token"}
    drive.credentials = account | {"private_key": key}
    drive.backend().connect()
    assert google.grants[0]["grant_type"].endswith("jwt-bearer")

    drive.credentials = account | {"private_key": key[:200]}
    with pytest.raises(Broken, match="damaged"):
        drive.backend()


def test_a_cursor_that_drive_rejects_means_listing_everything(drive):
    assert drive.backend().changes("from-another-account").files is None


def test_a_doc_is_exported_as_markdown_unless_it_is_too_large(drive):
    drive.write("Plan", "# Plan", mime=DOC)
    backend = drive.backend()
    assert backend.read(only(backend)) == ("Plan.md", b"# Plan")
    drive.write("Plan", bytes(10_000_001))
    with pytest.raises(Unreadable, match="10 MiB"):
        backend.read(only(backend))


@pytest.mark.parametrize(
    "address",
    [
        " 1AbC_def-GHI23 ",
        "https://drive.google.com/drive/folders/1AbC_def-GHI23?usp=sharing",
        "https://drive.google.com/drive/u/1/folders/1AbC_def-GHI23/",
        "https://drive.google.com/open?id=1AbC_def-GHI23&usp=drive_fs",
    ],
)
def test_a_drive_folder_is_known_by_any_of_its_addresses(address):
    assert drive_backend.locate(address) == "1AbC_def-GHI23"


@pytest.mark.parametrize("address", ["Team inbox", "https://docs.google.com/document/d/1AbC_def-GHI23", "x' or 'y"])
def test_anything_else_is_refused_as_a_drive_folder(address):
    with pytest.raises(Invalid, match="copy its address"):
        drive_backend.locate(address)

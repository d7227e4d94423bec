"""Each back end as the people who share it see it: they write, rename and delete by path."""

import os
import shutil

from postbell.bridges.drive import Drive
from postbell.bridges.folder import Folder
from tests.bridges.drive_standin import FOLDER


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


class OnDisk:
    kind = "folder"
    credentials = None

    def __init__(self, root, monkeypatch):
        root.mkdir()
        self.root, self.location, self.monkeypatch = root, str(root), monkeypatch
        self.edits = 0

    def backend(self):
        return Folder(self.location)

    def write(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        draft = self.root.with_name("draft")  # A running bridge must not catch a stalled test halfway.
        draft.write_bytes(as_bytes(content))
        self.edits += 1  # A test can write twice within one tick of the file system's clock.
        os.utime(draft, (self.edits, self.edits))
        draft.replace(self.root / path)

    def read(self, path):
        return (self.root / path).read_bytes().decode()

    def names(self, path=""):
        return sorted(child.name for child in (self.root / path).glob("*"))

    def rename(self, path, to):
        (self.root / to).parent.mkdir(exist_ok=True)
        (self.root / path).rename(self.root / to)

    def delete(self, path):
        shutil.rmtree(self.root / path) if (self.root / path).is_dir() else (self.root / path).unlink()

    def allow_creating(self, allowed):
        """Permission bits would not stop a test that runs as root."""
        self.monkeypatch.setattr(os, "open", _open if allowed else _open_without_creating)

    def set_reachable(self, reachable):
        away = self.root.with_name("unmounted")
        self.root = self.root.rename(self.location if reachable else away)


_open = os.open


def _open_without_creating(path, flags, *mode, dir_fd=None):
    if flags & os.O_CREAT and dir_fd is not None:
        raise PermissionError(13, "Permission denied")
    return _open(path, flags, *mode, dir_fd=dir_fd)


class OnDrive:
    kind = "drive"

    def __init__(self, google):
        self.google, self.location, self.credentials = google, google.root, google.user
        self.pauses = []

    def backend(self):
        return Drive(self.location, self.credentials, self.google.url, self.pauses.append)

    def item(self, path, *, make_folders=False):
        item = self.google.items[self.google.root]
        for name in filter(None, path.split("/")):
            parent, item = item, next((each for each in self.google.inside(item.id) if each.name == name), None)
            if item is None and make_folders:
                item = self.google.put(parent.id, name, mime=FOLDER)
            elif item is None:
                return None
        return item

    def write(self, path, content, mime="text/plain"):
        folder, _, name = path.rpartition("/")
        if item := self.item(path):
            self.google.change(item, content=as_bytes(content))
        else:
            self.google.put(self.item(folder, make_folders=True).id, name, as_bytes(content), mime)

    def read(self, path):
        if (item := self.item(path)) is None:
            raise FileNotFoundError(path)
        return item.content.decode()

    def names(self, path=""):
        return sorted(child.name for child in self.google.inside(self.item(path).id)) if self.item(path) else []

    def rename(self, path, to):
        folder, _, name = to.rpartition("/")
        self.google.change(self.item(path), name=name, parent=self.item(folder, make_folders=True).id)

    def delete(self, path):
        self.google.change(self.item(path), trashed=True)

    def allow_creating(self, allowed):
        self.google.quota = allowed

    def set_reachable(self, reachable):
        self.google.outage = None if reachable else (503, "backendError")

"""A bridge's picture of its folder: which files are there, and which have changed since they were dealt with."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from postbell.bridges.backend import Backend, File, Shut, Stale
from postbell.bridges.link import Link
from postbell.bridges.markdown import COPIES
from postbell.hub.bridges import intake
from postbell.hub.bridges.records import Batch, FileState, Step
from postbell.wire.base import fold_name
from postbell.wire.bridges import FileProblem

KEPT = "edited-"
"""Starts the name of a mirror file's copy, made before someone's edit to it is undone."""

# What editors, browsers, sync tools and desktops leave about.
_LITTER = re.compile(
    r"(\.|~\$|~syncthing~).*|.*(~|\.(tmp|temp|part|partial|crdownload|download|swp|bak))|#.*#|desktop\.ini|thumbs\.db|icon\r",
    re.IGNORECASE | re.DOTALL,
)


class Tracked(Struct, frozen=True, omit_defaults=True):
    """A file or folder that belongs to a member. This is stored as JSON, so a new field needs a default."""

    file: File
    member: str
    changed_at: float | None = None
    """When its latest change was noticed. None once that has been dealt with."""
    gone: bool = False
    reserved: bool = False
    """Only its id exists so far."""
    digest: str = ""
    length: int = 0
    """`digest` and `length` describe the bytes that were last dealt with."""
    slot: str | None = None
    """For the bridge's own output: the message that it mirrors, or INDEX."""
    stamp: str = ""
    problems: tuple[FileProblem, ...] = ()

    @property
    def key(self) -> str:
        return _key(self.file)

    @property
    def path(self) -> str:
        return f"{self.member}/{self.file.name}"


def _key(file: File) -> str:
    """A file that moves to another folder is another file: it may have become someone else's mail."""
    return f"{file.parent} {file.id}"


def member_folders(backend: Backend, members: Collection[str]) -> Iterator[tuple[File, str | None]]:
    """Each folder in the root, with the member that it is named after."""
    for file in backend.children(backend.root):
        if file.kind == "folder" and not _LITTER.fullmatch(file.name):
            yield file, fold_name(file.name) if fold_name(file.name) in members else None


def loose_files(backend: Backend) -> list[str]:
    """The names of files in the root, which are nobody's mail. A README is meant to be there."""
    names = (file.name for file in backend.children(backend.root) if file.kind != "folder")
    return sorted(name for name in names if not _LITTER.fullmatch(name) and not name.lower().startswith("readme"))


def recall(states: Iterable[str]) -> list[Tracked]:
    return [msgspec.json.decode(state, type=Tracked) for state in states]


def require_mounted(backend: Backend, remembered: Iterable[Tracked], members: Collection[str]) -> None:
    """An unmounted folder must not be taken for a deletion, nor be built again on the wrong disk."""
    if any(not (each.reserved or each.gone) and each.member in members for each in remembered):
        backend.require_mounted()


class Tree:
    """Changes reach the picture only once the hub has stored them."""

    def __init__(self, backend: Backend, link: Link) -> None:
        self.backend = backend
        self._link = link
        self._cursor, states = link.call(intake.memory)
        self._members: Sequence[str] | None = None
        self.shut: dict[str, Shut] = {}
        """Members whose folders cannot be read just now. Their files count as unchanged."""
        self.files = {each.key: each for each in recall(states)}

    def observe(self, members: Sequence[str]) -> set[str]:
        """Catch up with the folder, and return the members whose files changed."""
        require_mounted(self.backend, self.files.values(), members)
        changes = self.backend.changes(self._cursor)
        feed = changes.files or {}
        walk = changes.files is None or members != self._members or self.shut or self._reshapes(feed)
        updated: list[Tracked] = []
        if walk or feed:
            found = self._walk(members) if walk else {each.file.id: (each.file, each.member) for each in self._live()}
            folders = {id: member for id, (file, member) in found.items() if file.kind == "folder"}
            for id, file in feed.items():  # It may be ahead of the listings.
                if id not in folders:
                    found.pop(id, None)
                    if file and file.parent in folders and self._wanted(file):
                        found[id] = file, folders[file.parent]
            updated = list(self._compare(found, folders))
        if updated or changes.cursor != self._cursor:
            self.save(updated, cursor=changes.cursor)
        self._cursor, self._members = changes.cursor, members
        return {each.member for each in updated}

    def save(
        self,
        files: Iterable[Tracked],
        steps: Sequence[Step] = (),
        original: tuple[str, bytes] | None = None,
        cursor: str | None = None,
        path: str | None = None,
    ) -> None:
        """Store files with the mail that they caused. One that is gone and dealt with is forgotten."""
        kept = {each.key: None if each.gone and each.changed_at is None else each for each in files}
        states = [
            FileState(key, msgspec.json.encode(each).decode(), list(each.problems)) if each else FileState(key, None)
            for key, each in kept.items()
        ]
        self._link.call(intake.record, Batch(list(steps), states, original, cursor, path))
        for key, each in kept.items():
            if each:
                self.files[key] = each
            else:
                self.files.pop(key, None)

    def refresh(self, tracked: Tracked) -> None:
        """Look again at a file that was not as expected, and let it settle anew."""
        file = self.backend.find(tracked.file.id)
        self.save([self._noticed(tracked, file if file and _key(file) == tracked.key else None)])

    def within(self, folder: str) -> list[Tracked]:
        return [each for each in self.files.values() if each.file.parent == folder]

    def reserve(self, parent: str, name: str, member: str, slot: str | None = None) -> Tracked:
        """An id for a new file, or without `slot` a folder. Stored first, it makes creating safe to repeat."""
        file = File(self.backend.new_id(parent, name), parent, name, "file" if slot else "folder")
        return Tracked(file, member, reserved=True, slot=slot)

    def folder(self, parent: str, name: str, member: str, *, create: bool = True) -> str | None:
        """The id of a folder, or None if it is missing and was not made."""
        named = [
            each for each in self.within(parent) if each.file.kind == "folder" and fold_name(each.file.name) == name
        ]
        if there := [each.file.id for each in named if not each.reserved]:
            return min(there)
        if not create:
            return None
        tracked = named[0] if named else self.reserve(parent, name, member)
        if not named:
            if tracked.key in self.files:
                return None
            self.save([tracked])
        try:
            file = self.backend.create(tracked.file.id, parent, name, None)
        except Stale:
            self.save([replace(tracked, gone=True)])
            return None
        self.save([Tracked(file, member)])
        return file.id

    def _live(self) -> Iterator[Tracked]:
        return (each for each in self.files.values() if not (each.gone or each.reserved))

    def _wanted(self, file: File) -> bool:
        if file.kind == "folder" or _LITTER.fullmatch(file.name):
            return False
        return not re.fullmatch(KEPT + r"[0-9a-f]{12}-[\w-]+\.md", file.name)

    def _reshapes(self, feed: dict[str, File | None]) -> bool:
        """Whether a folder came, went or was renamed. The feed says nothing then about what it holds."""
        if not feed:
            return False
        known = {each.file.id: each.file for each in self._live() if each.file.kind == "folder"}
        return any(
            file != known[id]
            if id in known
            else file is not None
            and file.kind == "folder"
            and (file.parent in known or file.parent == self.backend.root)
            for id, file in feed.items()
        )

    def _walk(self, members: Collection[str]) -> dict[str, tuple[File, str]]:
        found = {}
        self.shut = {}
        folders = [(file, member) for file, member in member_folders(self.backend, members) if member]
        for folder, member in folders:
            found[folder.id] = folder, member
            try:
                children = self.backend.children(folder.id)
            except Shut as shut:
                self.shut[member], children = shut, []
            for file in children:
                if file.kind == "folder" and fold_name(file.name) == COPIES and folder.parent == self.backend.root:
                    folders.append((file, member))
                elif self._wanted(file):
                    found[file.id] = file, member
        for each in self._live():
            if each.member in self.shut:
                found[each.file.id] = each.file, each.member
            elif each.file.id not in found and each.file.parent in found and each.file.kind != "folder":
                # A listing can lag behind a file that was just made.
                late = self.backend.find(each.file.id)
                if late and _key(late) == each.key and self._wanted(late):
                    found[late.id] = late, found[late.parent][1]
        return found

    def _compare(self, found: dict[str, tuple[File, str]], folders: Collection[str]) -> Iterator[Tracked]:
        present = {_key(file): (file, member) for file, member in found.values()}
        for key, (file, member) in present.items():
            known = self.files.get(key)
            if known is None or known.member != member or (known.file.kind == "folder") != (file.kind == "folder"):
                yield self._noticed(Tracked(file, member), file)
            elif known.file != file or known.gone or known.reserved:
                yield self._noticed(known, file)
        for key, known in self.files.items():
            waiting = known.reserved and (known.file.parent in folders or known.file.parent == self.backend.root)
            if key not in present and not known.gone and not waiting:
                yield self._noticed(known, None)

    def _noticed(self, known: Tracked, file: File | None) -> Tracked:
        settles = known.file.kind != "folder" and not (known.reserved and file is None)
        changed_at = self._link.now() if settles else None
        return replace(known, file=file or known.file, gone=file is None, reserved=False, changed_at=changed_at)

"""The way out: a member's mail as files, put right when someone changes them."""

import hashlib
import re
from contextlib import suppress

from msgspec.structs import replace

from postbell.bridges import markdown
from postbell.bridges.backend import MAX_FILE_BYTES, Broken, Refused, Stale, Unreadable
from postbell.bridges.intake import digest
from postbell.bridges.link import Link
from postbell.bridges.markdown import COPIES, FILES, INDEX
from postbell.bridges.tree import KEPT, Tracked, Tree
from postbell.files import decode
from postbell.hub.bridges import mirroring
from postbell.hub.bridges.records import Claim, Letter, Mailbox, Step
from postbell.wire.base import MAX_NOTE_CHARS, clip, storable
from postbell.wire.errors import Conflict, Forbidden, NotFound
from postbell.wire.mail import Send

_WRITES_PER_PASS = 50  # Mail on its way in must not wait behind a long first mirror.
_RETRY_CREATING_SECS = 60
_SHORT_EDIT_CHARS = 1000


def loss(tracked: Tracked) -> list[Step]:
    """What it means that one of the bridge's own files is no longer there."""
    if tracked.slot in (None, INDEX) or not tracked.digest:
        return []
    return [Step(claim=Claim("deleted", _path(tracked), tracked.slot, tracked.member))]


def _path(tracked: Tracked) -> str:
    return tracked.path if tracked.slot == INDEX else f"{tracked.member}/{COPIES}/{tracked.slot}.md"


class Mirror:
    """One member's output. `due_at` is when it next needs writing; `trouble` is why it is not up to date."""

    def __init__(self, tree: Tree, link: Link, member: str) -> None:
        self._tree = tree
        self._link = link
        self._member = member
        self._refusal: Refused | None = None
        self._refused_at = 0.0
        self._modes_checked = False
        self._last_erasure = 0
        self.due_at: float | None = 0
        self.trouble: Broken | None = None

    def write(self) -> None:
        self.due_at = None
        if self._link.now() >= self._refused_at + _RETRY_CREATING_SECS:
            self._refusal = None
        try:
            self._write()
            self.trouble = None
        except Refused as refusal:
            self.trouble = Broken(f"{self._member}'s mail cannot be mirrored. {refusal.problem}", refusal.remedy)
            self._come_back(self._link.now() + _RETRY_CREATING_SECS)
        if not self._modes_checked:  # The copy of a closed message is never written again, whatever its mode.
            for tracked in self._own().values():
                self._tree.backend.keep_private(tracked.file)
            self._modes_checked = True

    def examine(self, tracked: Tracked, content: bytes) -> bool:
        """Deal with a changed file if it is the bridge's own, and say whether it was."""
        mark = markdown.mark_of(content)
        blank = not decode(content).text.strip()
        if tracked.slot and tracked.file.name.lower() != f"{tracked.slot}.md".lower():
            self._tree.save([replace(tracked, slot=None, digest="")], loss(tracked))
            return False
        slot = tracked.slot if tracked.digest and tracked.slot else self._adoptable(tracked, mark, blank)
        if slot is None:
            if tracked.slot:  # Someone took the name between reserving and creating.
                self._tree.save([replace(tracked, slot=None)])
            return False
        steps: list[Step] = []
        if digest(content) != tracked.digest or not tracked.slot:
            tracked = replace(tracked, slot=slot, stamp="")
            if blank:
                steps = loss(tracked)
            elif not (mark and mark.intact):
                steps = self._edited(tracked, content)
        dealt_with = replace(tracked, changed_at=None, digest=digest(content), problems=())
        self._tree.save([dealt_with], steps, (tracked.file.name, content))
        return True

    def _adoptable(self, tracked: Tracked, mark: markdown.Mark | None, blank: bool) -> str | None:
        """A file made for the bridge by hand, or written by one that crashed or was removed."""
        slot = mark.slot if mark else INDEX if blank else None
        if slot is None or tracked.file.kind != "file" or tracked.file.name.lower() != f"{slot}.md".lower():
            return None
        at_home = self._tree.files.get(f"{self._tree.backend.root} {tracked.file.parent}") is not None
        holder = self._own().get(slot, tracked)
        if at_home != (slot == INDEX) or not (holder.key == tracked.key or holder.reserved):
            return None
        if holder.key != tracked.key:
            self._tree.save([replace(holder, gone=True)])
        return slot

    def _edited(self, tracked: Tracked, content: bytes) -> list[Step]:
        """Keep what someone typed, in the folder and in the hub, since the next write undoes it."""
        self._keep(tracked, content)
        mailbox = self._link.call(mirroring.mailbox, self._member, list(self._own()))
        kinds = {slot.item.id: slot.item.kind for slot in (*mailbox.open, *mailbox.closed)}
        if tracked.slot == INDEX:
            expected = self._index(mailbox, inline=True)
        else:
            letter = self._letter(tracked.slot or "")
            expected = markdown.message_file(letter, self._member) if letter else b""
        known = {" ".join(line.split()) for line in expected.decode().splitlines()}
        about = None if tracked.slot == INDEX else tracked.slot
        typed: list[str] = []
        claimed: dict[str | None, None] = {}
        for line in storable(decode(content).text).splitlines():
            named = next((word for word in re.findall(r"\w+", line[:200]) if word in kinds), None)
            if tracked.slot == INDEX and line.startswith("## "):
                about = named
            if line.strip() and " ".join(line.split()) not in known and not markdown.mark_of(line.encode()):
                typed.append(line)
                if markdown.done_marks(line):
                    claimed[named or about if tracked.slot == INDEX else about] = None
        text, path = "\n".join(typed), _path(tracked)
        steps = [Step(claim=Claim("done", path, id, self._member, clip(text, _SHORT_EDIT_CHARS))) for id in claimed]
        # Whoever ticks off every note would tick off a note about that too, for ever. The audit has their words.
        if claimed and all(kinds.get(id or "") == "note" for id in claimed) and len(text) <= _SHORT_EDIT_CHARS:
            return steps
        body = (
            f"Someone edited {path}. That changes nothing, and the file is being put right. Their version is attached."
        )
        if typed:
            body += f"\n\nThey wrote:\n\n{clip(text, MAX_NOTE_CHARS)}"
        reply_to = tracked.slot if tracked.slot in kinds else None
        note = Send(to=[self._member], subject=f"Edited: {path}", body=body, kind="note", reply_to=reply_to)
        return [*steps, Step(send=note)]

    def _keep(self, tracked: Tracked, content: bytes) -> None:
        backend, name = self._tree.backend, f"{KEPT}{digest(content)[:12]}-{tracked.slot}.md"
        with suppress(Refused, Stale):
            home = self._folder(backend.root, self._member)
            folder = home and self._folder(home, COPIES)
            if folder and all(file.name != name for file in backend.children(folder)):
                backend.create(backend.new_id(folder, name), folder, name, content)

    def _write(self) -> None:
        mailbox = self._link.call(mirroring.mailbox, self._member, list(self._own()))
        if mailbox.changes_at:
            self._come_back(mailbox.changes_at.timestamp())
        home = self._folder(self._tree.backend.root, self._member)
        if home is None:
            raise self._cannot_create(f"Something that is not a folder is named {self._member}.")
        finished = self._copy(home, mailbox)
        if mailbox.person and mailbox.last_erasure != self._last_erasure and self._remove_erased_files(home):
            self._last_erasure = mailbox.last_erasure
        if not finished:
            self._come_back(0)
        content = self._index(mailbox, inline=finished)
        index = self._own().get(INDEX)
        if index is None:
            named = [each for each in self._tree.within(home) if each.file.name.lower() == f"{INDEX}.md".lower()]
            if any(each.changed_at is not None for each in named):
                return  # It may turn out to be meant for the bridge.
            if named:
                raise Refused(f"{named[0].path} is not a plain file that the bridge wrote.", "Rename it or empty it.")
            self._tree.save([index := self._tree.reserve(home, f"{INDEX}.md", self._member, INDEX)])
        if index.changed_at is None and index.digest != digest(content):
            if written := self._put(index, content, ""):
                self._tree.save([written])
            elif index.reserved and self._refusal:
                raise self._cannot_create("")

    def _copy(self, home: str, mailbox: Mailbox) -> bool:
        """A file per listed message, and none for the rest. False if some must wait for the next pass."""
        own = self._own()
        stamps = {slot.item.id: slot.stamp for slot in (*mailbox.open, *mailbox.closed)}
        folder = self._folder(home, COPIES) if stamps else None
        taken = {each.file.name.lower() for each in self._tree.within(folder)} if folder else set()

        def needs_work(id: str) -> bool:
            if id not in own:
                return bool(folder) and not self._refusal and f"{id}.md" not in taken
            if own[id].reserved and id in stamps:
                return not self._refusal
            return own[id].changed_at is None and own[id].stamp != stamps.get(id)

        # A change to a copy that someone may be watching goes before a long run of new ones.
        backlog = [*filter(needs_work, [*(id for id in own if id != INDEX), *(id for id in stamps if id not in own)])]
        work = backlog[:_WRITES_PER_PASS]
        if new := {
            id: self._tree.reserve(folder, f"{id}.md", self._member, id) for id in work if folder and id not in own
        }:
            self._tree.save(new.values())
        written = []
        try:
            for id in work:
                tracked = own.get(id) or new[id]
                if id not in stamps:
                    written.append(self._remove(tracked))
                elif not (tracked.reserved and self._refusal) and (letter := self._letter(id)):
                    self._copy_files(tracked.file.parent, letter)
                    written.append(self._put(tracked, markdown.message_file(letter, self._member), stamps[id]))
        finally:
            if any(written):
                self._tree.save(filter(None, written))
        return work == backlog

    def _copy_files(self, copies: str, letter: Letter) -> None:
        """Their folder is not watched, so the person may edit them, and none comes back as mail."""
        if not letter.files:
            return
        backend = self._tree.backend
        try:
            folders = [file for file in backend.children(copies) if (file.name, file.kind) == (FILES, "folder")]
            folder = (folders or [backend.create(backend.new_id(copies, FILES), copies, FILES, None)])[0].id
        except Stale:
            raise Refused(f"{self._member}/{COPIES}/{FILES} is not a folder.", "Rename or remove it.") from None
        there = {file.name for file in backend.children(folder)}
        for file in letter.files:
            if (name := markdown.copy_name(file)) not in there:
                with suppress(Stale, Conflict, Forbidden, NotFound):  # A damaged file must not hold up the mail.
                    backend.create(
                        backend.new_id(folder, name), folder, name, self._link.call(mirroring.content, file.id)
                    )

    def _remove_erased_files(self, home: str) -> bool:
        """One that the person has changed is their own work, and stays. False if some must wait for a later pass."""
        backend, copies = self._tree.backend, self._tree.folder(home, COPIES, self._member, create=False)
        folders = (
            [file for file in backend.children(copies) if (file.name, file.kind) == (FILES, "folder")] if copies else []
        )
        files = [file for folder in folders for file in backend.children(folder.id) if file.kind == "file"]
        found = [(id, file) for file in files for id in markdown.copied_from(file.name)]
        checksums = self._link.call(mirroring.erased_files, [id for id, _ in found]) if found else {}
        finished = True
        for id, file in found:
            try:
                if id in checksums and (
                    file.size > MAX_FILE_BYTES or hashlib.sha256(backend.read(file)[1]).hexdigest() == checksums[id]
                ):
                    backend.remove(file)
            except (Stale, Unreadable, Refused):
                finished = False
                self._come_back(self._link.now() + _RETRY_CREATING_SECS)
        return finished

    def _index(self, mailbox: Mailbox, *, inline: bool) -> bytes:
        copied = {id for id, each in self._own().items() if not each.reserved}
        homeless = [slot.item.id for slot in (*mailbox.open, *mailbox.closed) if slot.item.id not in copied]
        letters = [letter for id in homeless if inline and (letter := self._letter(id))]
        mine = sorted((each for each in self._tree.files.values() if each.member == self._member), key=lambda t: t.path)
        problems = [problem for each in mine for problem in each.problems]
        return markdown.index_file(self._member, mailbox, copied, letters, problems)

    def _put(self, tracked: Tracked, content: bytes, stamp: str) -> Tracked | None:
        backend, file = self._tree.backend, tracked.file
        try:
            if tracked.reserved:
                file = backend.create(file.id, file.parent, file.name, content)
            elif tracked.digest != digest(content):
                file = backend.update(file, content)
        except Stale:
            self._tree.refresh(tracked)
            self._come_back(0)
            return None
        except Refused as refusal:
            if not tracked.reserved:
                raise
            self._refused(refusal)
            return None
        # A move or a rename in the meantime must still be noticed.
        file = replace(file, parent=tracked.file.parent, name=tracked.file.name)
        return replace(tracked, file=file, reserved=False, digest=digest(content), stamp=stamp)

    def _remove(self, tracked: Tracked) -> Tracked | None:
        try:
            if not tracked.reserved:
                self._tree.backend.remove(tracked.file)
        except Stale:
            self._tree.refresh(tracked)
            return None
        except Refused:  # It stays as a stray copy, which is harmless.
            return replace(tracked, slot=None)
        return replace(tracked, gone=True)

    def _folder(self, parent: str, name: str) -> str | None:
        try:
            return self._tree.folder(parent, name, self._member, create=not self._refusal)
        except Refused as refusal:
            self._refused(refusal)
            return None

    def _letter(self, id: str) -> Letter | None:
        return self._link.call(mirroring.letter, self._member, id)

    def _own(self) -> dict[str, Tracked]:
        return {each.slot: each for each in self._tree.files.values() if each.slot and each.member == self._member}

    def _refused(self, refusal: Refused) -> None:
        self._refusal, self._refused_at = refusal, self._link.now()

    def _cannot_create(self, otherwise: str) -> Refused:
        if self._refusal is None:
            return Refused(otherwise, "Rename or remove it.")
        by_hand = f"Or put an empty file named {INDEX}.md in a folder named {self._member}"
        return Refused(self._refusal.problem, f"{self._refusal.remedy} {by_hand}: the bridge then writes only to that.")

    def _come_back(self, at: float) -> None:
        self.due_at = at if self.due_at is None else min(self.due_at, at)

"""One bridge's pass over its folder: notice changes, take in what has settled, write the mirrors."""

from collections.abc import Sequence

from msgspec.structs import replace

from postbell.bridges.backend import Backend, Broken, Stale, Unreadable
from postbell.bridges.intake import Intake
from postbell.bridges.link import Link
from postbell.bridges.mirror import Mirror, loss
from postbell.bridges.tree import Tracked, Tree
from postbell.hub.bridges import mirroring
from postbell.wire.bridges import Bridge
from postbell.wire.errors import Invalid, TooLarge


class Engine:
    """It keeps nothing that the hub does not have, so it may be dropped at any moment and made anew on any hub."""

    def __init__(self, bridge: Bridge, backend: Backend, link: Link) -> None:
        self._settle_secs = bridge.settle_seconds
        self._link = link
        self._tree = Tree(backend, link)
        self._intake = Intake(self._tree, link, bridge)
        self._mirrors: dict[str, Mirror] = {}
        self._seq: int | None = None

    def sync(self) -> Broken | None:
        """Returns what is wrong with a member's folder or mirror. Raises `Broken` if nobody's mail can come in."""
        members = self._hear()
        self._touch(self._tree.observe(members))
        if self._take_settled(members):
            self._hear()
        for member, mirror in self._mirrors.items():
            if member not in self._tree.shut and mirror.due_at is not None and mirror.due_at <= self._link.now():
                mirror.write()
        troubles = [mirror.trouble for mirror in self._mirrors.values() if mirror.trouble]
        if self._tree.shut or len(troubles) < 2:
            return next(iter([*self._tree.shut.values(), *troubles]), None)
        return Broken(f"{troubles[0].problem} {len(troubles)} members' mirrors are affected.", troubles[0].remedy)

    def _hear(self) -> Sequence[str]:
        news = self._link.call(mirroring.news, self._seq)
        if news.members != list(self._mirrors):
            self._mirrors = {member: Mirror(self._tree, self._link, member) for member in news.members}
            # An entry may have been waiting for its recipient to exist.
            waiting = [each for each in self._tree.files.values() if any(problem.line for problem in each.problems)]
            if waiting := [replace(each, changed_at=0) for each in waiting if each.changed_at is None]:
                self._tree.save(waiting)
        self._touch(set(news.changed))
        self._seq = news.seq
        return news.members

    def _touch(self, members: set[str]) -> None:
        for member in members & self._mirrors.keys():
            self._mirrors[member].due_at = 0

    def _take_settled(self, members: Sequence[str]) -> bool:
        now = self._link.now()
        settled = [
            each
            for each in self._tree.files.values()
            if each.member not in self._tree.shut
            # The absolute value lets a file settle after the clock has been set back.
            and each.changed_at is not None
            and abs(now - each.changed_at) >= self._settle_secs
        ]
        self._touch({each.member for each in settled})
        # Arrivals come first, so that a renamed file is known by its new name before the old one is missed.
        for tracked in sorted(settled, key=lambda each: (each.file.modified, each.file.name)):
            if not tracked.gone and tracked.member in self._mirrors:
                self._take(tracked, members)
        # The files of a member who is no longer served are out of sight, which is not to say deleted.
        if unserved := [replace(each, changed_at=None) for each in settled if each.member not in self._mirrors]:
            self._tree.save(unserved)
        if gone := [each for each in settled if each.gone and each.member in self._mirrors]:
            self._intake.part_with(gone, [step for each in gone for step in loss(each)])
        return bool(settled)

    def _take(self, tracked: Tracked, members: Sequence[str]) -> None:
        try:
            name, content = self._tree.backend.read(tracked.file)
        except Stale:
            self._tree.refresh(tracked)
        except Unreadable as error:
            self._intake.refuse(replace(tracked, slot=None), str(error))
        else:
            if self._mirrors[tracked.member].examine(tracked, content):
                return
            tracked = self._tree.files[tracked.key]
            try:
                self._intake.take(tracked, name, content, members)
            except (Invalid, TooLarge) as error:  # One file that the hub refuses must not hold up the others.
                self._intake.refuse(tracked, error.detail, original=(name, content))

"""The way in: a file that someone dropped or changed becomes mail."""

import difflib
import hashlib
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from postbell import formats
from postbell.bridges import entries, markdown
from postbell.bridges.link import Link
from postbell.bridges.tree import Tracked, Tree
from postbell.files import decode_text
from postbell.hub.bridges_types import Step
from postbell.wire.base import MAX_SUBJECT_CHARS, clip, storable
from postbell.wire.bridges import DateOrder, FileProblem
from postbell.wire.errors import Invalid, TooLarge
from postbell.wire.mail import Send

_STEPS_PER_COMMIT = 200
_PROBLEMS_KEPT = 100
_ALWAYS_KEPT_WHOLE = 64 * 1024
_OWN_OUTPUT = "It is a copy of a file that Postbell wrote. To send it, remove its first line."


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Intake:
    def __init__(self, tree: Tree, link: Link, dates: DateOrder | None) -> None:
        self._tree = tree
        self._link = link
        self._dates = dates

    def take(self, tracked: Tracked, name: str, content: bytes, members: Sequence[str]) -> None:
        if mark := markdown.mark_of(content):
            self.refuse(tracked, _OWN_OUTPUT, quietly=mark.intact)
            return
        try:
            reading = formats.read(content, name, self._dates)
        except (formats.Unreadable, TooLarge) as error:
            if name.lower().endswith(".json") or any(map(entries.is_listed, self._link.entries(tracked.key, []))):
                self.refuse(tracked, error.detail, line=getattr(error, "line", None), original=(name, content))
                return
            reading = formats.Reading(None, [], [])  # Such as a sheet of figures, which is mail but no task list.
        problems = [_problem(tracked, each.line, each.reason, each.sheet) for each in reading.problems]
        blank = len(content) < 1000 and not decode_text(content).strip()
        exported = tracked.file.kind == "document"
        found = []
        for entry in reading.entries if reading.format or blank else [entries.whole(name, content, exported=exported)]:
            entry = entries.addressed(entry, tracked.member)
            if reason := _undeliverable(entry, members):
                problems.append(_problem(tracked, entry.line, reason, entry.sheet))
            else:
                found.append(entry)

        leaving = {key for key, each in self._tree.files.items() if each.gone}
        remembered = self._link.entries(tracked.key, [entry.key for entry in found])
        comparison = entries.Comparison(tracked, remembered, leaving)
        steps = [*comparison.steps(found, complete=not problems)]
        problems += [_problem(tracked, each.line, each.reason, each.sheet) for each in reading.passed_over]
        steps += _complaint(tracked, problems)
        problems = problems[:_PROBLEMS_KEPT]
        if blank:
            problems.append(_problem(tracked, None, "It is empty. It will be sent once it holds something."))
        if comparison.left_out:
            reason = f"Entries that were marked done before the bridge saw them are left out: {comparison.left_out}."
            problems.append(_problem(tracked, None, reason))
        done = replace(tracked, changed_at=None, digest=digest(content), length=len(content), problems=tuple(problems))
        if blank and not tracked.digest:
            done = replace(done, digest="")  # Its first real content is still to come.
        self._commit([done], steps, _original(tracked, name, content))

    def refuse(
        self,
        tracked: Tracked,
        reason: str,
        *,
        line: int | None = None,
        original: tuple[str, bytes] | None = None,
        quietly: bool = False,
    ) -> None:
        problems = [_problem(tracked, line, reason)]
        steps = [] if quietly else _complaint(tracked, problems)
        self._commit([replace(tracked, changed_at=None, problems=tuple(problems))], steps, original)

    def part_with(self, gone: Sequence[Tracked], steps: Sequence[Step]) -> None:
        """Files have been deleted or moved away. Dealt with together, they cost each member one note."""
        departures = [
            entries.departure(seen, tracked)
            for tracked in gone
            if not tracked.slot
            for seen in self._link.entries(tracked.key, [])
            if not seen.gone
        ]
        self._commit([replace(tracked, changed_at=None) for tracked in gone], [*departures, *steps], None)

    def _commit(self, files: Sequence[Tracked], steps: Sequence[Step], original: tuple[str, bytes] | None) -> None:
        """A long file must not hold up other writers. It counts as dealt with only in the last commit."""
        for start in range(0, len(steps) or 1, _STEPS_PER_COMMIT):
            end = start + _STEPS_PER_COMMIT
            self._tree.save(files if end >= len(steps) else [], steps[start:end], original)


def _undeliverable(entry: formats.Entry, members: Sequence[str]) -> str | None:
    for name in entry.to:
        if name not in members:
            guess = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, members, 1))
            return f"It is addressed to {clip(name, 70)}, who has no inbox on this bridge.{guess}"
    try:
        entry.message()
    except Invalid as error:
        return error.detail
    return None


def _original(tracked: Tracked, name: str, content: bytes) -> tuple[str, bytes]:
    """Keeping a long inbox file whole after every append would take quadratic room, and its start is kept already."""
    start = tracked.length
    if _ALWAYS_KEPT_WHOLE < start < len(content) and digest(content[:start]) == tracked.digest:
        return f"from byte {start} of {name}", content[start:]
    return name, content


def _problem(tracked: Tracked, line: int | None, reason: str, sheet: str | None = None) -> FileProblem:
    reason = f"On sheet {sheet}: {reason}" if sheet else reason
    return FileProblem(tracked.member, tracked.file.name, line, clip(storable(reason), 1000))


def _complaint(tracked: Tracked, problems: Sequence[FileProblem]) -> list[Step]:
    """A note about problems that the member has not heard of. Lines shift, so they are told apart by reason."""
    problems = problems[:_PROBLEMS_KEPT]
    if not Counter(each.reason for each in problems) - Counter(each.reason for each in tracked.problems):
        return []
    listed = "\n".join(f"- Line {each.line}: {each.reason}" if each.line else f"- {each.reason}" for each in problems)
    body = f"Something in {tracked.path} has not become mail. It will once the file is corrected.\n\n{listed}"
    subject = clip(" ".join(f"Not sent: {tracked.path}".split()), MAX_SUBJECT_CHARS)
    return [Step(send=Send(to=[tracked.member], subject=subject, body=body, kind="note"))]

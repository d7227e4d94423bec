"""The way in: a file that someone dropped or changed becomes mail."""

import difflib
import hashlib
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from postbell import formats
from postbell.bridges import entries, markdown, replies
from postbell.bridges.link import Link
from postbell.bridges.tree import Tracked, Tree
from postbell.files import decode
from postbell.hub.bridges.intake import seen_in, texts
from postbell.hub.bridges.records import Reply, Seen, Step
from postbell.hub.bridges.replies import existing
from postbell.hub.core import portions
from postbell.wire.base import MAX_SUBJECT_CHARS, clip, storable
from postbell.wire.bridges import Bridge, FileProblem
from postbell.wire.errors import Conflict, Forbidden, Invalid, TooLarge
from postbell.wire.mail import Send

_PROBLEMS_KEPT = 100
_ALWAYS_KEPT_WHOLE = 64 * 1024
_OWN_OUTPUT = "It is a copy of a file that Postbell wrote. To send it, remove its first line."


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Intake:
    def __init__(self, tree: Tree, link: Link, bridge: Bridge) -> None:
        self._tree = tree
        self._link = link
        self._dates = bridge.dates
        self._person = bridge.person

    def take(self, tracked: Tracked, name: str, content: bytes, members: Sequence[str]) -> None:
        if mark := markdown.mark_of(content):
            self.refuse(tracked, _OWN_OUTPUT, quietly=mark.intact)
            return
        exported = tracked.file.kind == "document"
        words = entries.without_images(content) if exported else content
        try:
            reading = formats.read(words, name, self._dates)
        except (formats.Unreadable, TooLarge) as error:
            if name.lower().endswith(".json") or self._was_listed(tracked):
                self.refuse(tracked, error.detail, line=getattr(error, "line", None), original=(name, content))
                return
            reading = formats.Reading(None, [], [])  # Such as a sheet of figures, which is mail but no task list.
        if entries.is_one_request(reading, name, words) and not self._was_listed(tracked):
            reading = formats.Reading(None, [], [])
        whole = entries.whole(name, words, exported=exported)
        is_single = reading.format == "task-list" or len(reading.entries) < 2
        if self._person and is_single and self._take_reply(tracked, name, content, whole):
            return
        problems = [_problem(tracked, each.line, each.reason, each.sheet) for each in reading.problems]
        decoded = decode(content)
        blank = len(content) < 1000 and not decoded.text.strip()
        found = []
        for entry in reading.entries if reading.format or blank else [whole]:
            entry = _addressed(entry, tracked, members)
            if reason := _undeliverable(entry, members):
                problems.append(_problem(tracked, entry.line, reason, entry.sheet))
            else:
                found.append(entry)

        leaving = {key for key, each in self._tree.files.items() if each.gone}
        as_one = entries.addressed(whole, tracked.member)
        notices = {_addressed(notice, tracked, members).key for notice in reading.notices}
        remembered = self._link.call(seen_in, tracked.key, [as_one.key, *(entry.key for entry in found)])
        remembered = [seen for seen in remembered if seen.key not in notices]
        carried = self._sent_before(tracked, name, found, remembered, members) if reading.format else []
        comparison = entries.Comparison(tracked, [*remembered, *carried], leaving)
        steps = [*(Step([seen]) for seen in carried), *comparison.steps(found, complete=not problems)]
        skipped = [(each.code, _problem(tracked, each.line, each.reason, each.sheet)) for each in reading.passed_over]
        problems += [problem for code, problem in skipped if code != "introduction"]
        steps += _complaint(tracked, problems, self._person)
        problems += [problem for code, problem in skipped if code == "introduction"]
        if notices:
            problems.append(
                _problem(tracked, None, f"Programs' notices, which are no mail, are skipped: {len(notices)}.")
            )
        problems = problems[:_PROBLEMS_KEPT]
        if blank:
            problems.append(_problem(tracked, None, "It is empty. It will be sent once it holds something."))
        if not content.startswith(b"%PDF-") and (notice := decoded.notice("It")):
            problems.append(_problem(tracked, None, notice))
        if comparison.left_out:
            reason = f"Entries that were marked done before the bridge saw them are left out: {comparison.left_out}."
            problems.append(_problem(tracked, None, reason))
        done = replace(tracked, changed_at=None, digest=digest(content), length=len(content), problems=tuple(problems))
        if blank and not tracked.digest:
            done = replace(done, digest="")  # Its first real content is still to come.
        self._commit([done], steps, _original(tracked, name, content))

    def _take_reply(self, tracked: Tracked, name: str, content: bytes, whole: formats.Entry) -> bool:
        """Deal with the file if it is a reply, and say whether it was."""
        named = replies.named_ids(name, whole.body)
        ids = self._link.call(existing, named) if named else []
        if not ids and not any(replies.says(whole.body, id) or not id.isalpha() for id in named):
            return False
        if len(ids) != 1:
            many = "It replies to several messages. Write a file for each."
            self.refuse(tracked, many if ids else f"There is no message {named[0]}. Copy the id from POSTBELL.md.")
            return True
        is_text = entries.has_text(content)
        says = replies.says(whole.body, ids[0]) if is_text else None
        reply = Reply(ids[0], whole.body, says, tracked.changed_at or 0, with_file=not is_text or b"base64," in content)
        key = f"{ids[0]}:{whole.key}"
        remembered = self._link.call(seen_in, tracked.key, [key])
        # A yes counts once, however often its file is saved, renamed or moved.
        is_old = any(
            seen.modified == tracked.file.modified or (not seen.gone and self._is_same_file(seen, tracked))
            for seen in remembered
            if seen.key == key
        )
        replaced = [replace(seen, gone=True) for seen in remembered if seen.file == tracked.key and seen.key != key]
        seen = Seen(tracked.key, key, whole.traits, tracked.file.modified, 0)
        done = replace(tracked, changed_at=None, digest=digest(content), length=len(content), problems=())
        try:
            self._commit([done], [Step([*replaced, seen], reply=None if is_old else reply)], (name, content))
        except (Conflict, Forbidden) as error:
            self.refuse(tracked, error.detail)
        return True

    def _was_listed(self, tracked: Tracked) -> bool:
        return any(map(entries.is_listed, self._link.call(seen_in, tracked.key, [])))

    def _sent_before(
        self, tracked: Tracked, name: str, found: list[formats.Entry], remembered: list[Seen], members: Sequence[str]
    ) -> list[Seen]:
        """Entries that look new, but were sent when this file was read as one message or as fewer."""

        def read(text: str) -> list[formats.Entry]:
            try:
                return [
                    _addressed(each, tracked, members)
                    for each in formats.read(text.encode(), name, self._dates).entries
                ]
            except formats.Unreadable:
                return []

        # Under another name, it is the same file only if that name has just vanished.
        own = [seen for seen in remembered if not seen.gone and self._is_same_file(seen, tracked)]
        known, present = {seen.key for seen in own}, {entry.key for entry in found}
        new = [entry for entry in found if entry.key not in known]
        was_cut = any(entry.former_key for entry in new)
        earlier = [seen for seen in own if new and seen.key not in present and (was_cut or entries.was_whole(seen))]
        return [
            each
            for seen in earlier
            for each in entries.sent_within(tracked, new, seen, self._link.call(texts, seen.file, seen.key), read)
        ]

    def _is_same_file(self, seen: Seen, tracked: Tracked) -> bool:
        return seen.file == tracked.key or (seen.file in self._tree.files and bool(self._tree.files[seen.file].gone))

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
        steps = [] if quietly else _complaint(tracked, problems, self._person)
        self._commit([replace(tracked, changed_at=None, problems=tuple(problems))], steps, original)

    def part_with(self, gone: Sequence[Tracked], steps: Sequence[Step]) -> None:
        """Files have been deleted or moved away. Dealt with together, they cost each member one note."""
        departures = [
            entries.departure(seen, tracked)
            for tracked in gone
            if not tracked.slot
            for seen in self._link.call(seen_in, tracked.key, [])
            if not seen.gone
        ]
        self._commit([replace(tracked, changed_at=None) for tracked in gone], [*departures, *steps], None)

    def _commit(self, files: Sequence[Tracked], steps: Sequence[Step], original: tuple[str, bytes] | None) -> None:
        """A long file must not hold up other writers. It counts as dealt with only in the last commit."""
        parts = portions.cut(steps, lambda step: portions.weight(step.send) if step.send else 1)
        for part in parts:
            self._tree.save(files if part is parts[-1] else [], part, original, path=files[0].path)


def _addressed(entry: formats.Entry, tracked: Tracked, members: Sequence[str]) -> formats.Entry:
    return entries.addressed(formats.readdressed(entry, [tracked.member], members)[0], tracked.member)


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


def _complaint(tracked: Tracked, problems: Sequence[FileProblem], person: str | None) -> list[Step]:
    """A note about problems that the member has not heard of. Lines shift, so they are told apart by reason."""
    problems = problems[:_PROBLEMS_KEPT]
    if not Counter(each.reason for each in problems) - Counter(each.reason for each in tracked.problems):
        return []
    listed = "\n".join(f"- Line {each.line}: {each.reason}" if each.line else f"- {each.reason}" for each in problems)
    body = f"Something in {tracked.path} has not become mail. It will once the file is corrected.\n\n{listed}"
    subject = clip(" ".join(f"Not sent: {tracked.path}".split()), MAX_SUBJECT_CHARS)
    return [Step(send=Send(to=[person or tracked.member], subject=subject, body=body, kind="note"))]

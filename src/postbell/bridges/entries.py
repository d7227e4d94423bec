"""What a dropped file means, given what it held before: new mail, edits, and claims that work is done."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from msgspec.structs import replace

from postbell import formats
from postbell.bridges.markdown import done_marks, without_done_marks
from postbell.bridges.tree import Tracked
from postbell.files import decode
from postbell.hub.bridges.records import Claim, Seen, Step
from postbell.wire.base import MAX_BODY_BYTES, MAX_SUBJECT_CHARS, clip, storable
from postbell.wire.mail import Send

Reader = Callable[[str], Iterable[formats.Entry]]

_WHOLE = "whole"
"""The trait of a file that is one message, so later content of that file takes its place."""
_BINARY_STARTS = (b"%PDF", b"PK\x03\x04", b"\x89PNG", b"\xff\xd8\xff", b"GIF8")
# Google Docs escapes punctuation, and writes each image as a data: address, usually at the end.
_EXPORT_NOISE = re.compile(r"\\(?=[!-/:-@\[\]-`{-~])")
_IMAGE = re.compile(rb"^\[image\d+\]: <?data:.*|(?<=\]\()<?data:image/[\w.+-]++;base64,[\w+/=]*+>?", re.MULTILINE)
_NAMES_A_LIST = re.compile(r"(?<![a-z])(?:to[ -]?dos?|tasks|backlog|inbox|queue|sprint|action items)(?![a-z])", re.I)
_BANNER = re.compile(r"\s+(?:[-=~─━═<]{3}|[*#_]{4}|\*{3} |[\[<]/?(?:message|msg|mail|packet|hand))", re.IGNORECASE)
_TEXT_SUFFIXES = (".md", ".markdown", ".txt", ".text")


def addressed(entry: formats.Entry, member: str) -> formats.Entry:
    """The entry with its recipients filled in, and the key that `import` gives it behind a digest of them."""
    to = entry.to or (member,)
    scope = formats.scope_of(to)
    return replace(entry, to=to, key=f"{scope}:{entry.key}" if entry.to else f"{scope}:{entry.key}.{scope}")


def without_images(export: bytes) -> bytes:
    """The attached original keeps them."""
    return export if export.startswith(_BINARY_STARTS) else _IMAGE.sub(b"", export)


def is_one_request(reading: formats.Reading, name: str, content: bytes) -> bool:
    """Whether a checklist only spells out what the text above it asks for."""
    if reading.format != "task-list" or not (reading.entries and reading.passed_over):
        return False
    lines, first = decode(content).text.splitlines(), reading.entries[0].line
    titles = [name, *(line[:200] for line in lines[:first] if line.startswith("#"))]
    is_list = "|" in lines[first - 1] or any(entry.to for entry in reading.entries)
    return reading.passed_over[0].line < first and not is_list and not any(map(_NAMES_A_LIST.search, titles))


def whole(name: str, content: bytes, *, exported: bool) -> formats.Entry:
    """A file that is no inbox file, as one entry."""
    text = _text_of(content)
    if exported:
        text = _EXPORT_NOISE.sub("", text).strip()
    if not text:
        text, key = f"{name} is attached.", _short(content)
    else:
        key = _key_of(text)
    if len(text.encode()) > MAX_BODY_BYTES - 1000:
        text = text[: MAX_BODY_BYTES // 5] + "\n\n[This is only the start. The whole file is attached.]"
    path = PurePosixPath(name.replace("/", "∕"))
    heading = text[2:].partition("\n")[0].strip("* ") if text.startswith("# ") else ""
    subject = " ".join((heading or (path.stem if path.suffix.lower() in _TEXT_SUFFIXES else name)).split())
    return formats.Entry(
        key=f"{_WHOLE}-{key}",
        traits=(_WHOLE,),
        line=1,
        subject=clip(storable(subject), MAX_SUBJECT_CHARS) or "Untitled file",
        body=storable(text),
    )


class Comparison:
    """A file's entries beside those remembered: its own, and any with the same keys in other files.

    `leaving` holds the files that have just vanished, which this one may be under a new name.
    """

    def __init__(self, tracked: Tracked, remembered: Sequence[Seen], leaving: Collection[str]) -> None:
        self._tracked = tracked
        self._leaving = leaving
        self._first = not tracked.digest
        self._here = {seen.key: seen for seen in remembered if seen.file == tracked.key and not seen.gone}
        self._elsewhere: dict[str, list[Seen]] = defaultdict(list)
        for seen in remembered:
            if seen.file != tracked.key or seen.gone:
                self._elsewhere[seen.key].append(seen)
        self.left_out = 0

    def steps(self, entries: Sequence[formats.Entry], *, complete: bool) -> Iterator[Step]:
        """Unless the reading is `complete`, an entry that is missing may only be malformed for now."""
        present = {entry.key for entry in entries}
        missing = {key: seen for key, seen in self._here.items() if key not in present}
        new = [entry for entry in entries if entry.key not in self._here]
        edits = formats.find_edits({key: seen.traits for key, seen in missing.items()}, new)
        prose = next((key for key, seen in missing.items() if _WHOLE in seen.traits), None)
        if prose and len(entries) == 1 and entries[0].marked_done:  # A status line has made an entry of it.
            edits[entries[0].key] = prose
        for entry in entries:
            earlier = edits.get(entry.key, "")
            if earlier.partition(":")[0] == entry.key.partition(":")[0]:  # For other recipients, it is other mail.
                step = self._step(entry, missing.pop(earlier))
            else:
                step = self._step(entry, self._here.get(entry.key) or self._twin(entry, alone=len(entries) == 1))
            if step.entries:
                yield step
        for key, seen in missing.items():
            if key == prose and entries:  # It has become an inbox file, and nothing was taken out.
                yield Step([replace(seen, gone=True)])
            elif complete:
                yield departure(seen, self._tracked)

    def _twin(self, entry: formats.Entry, *, alone: bool) -> Seen | None:
        """The same entry, renamed, moved or copied to here."""
        twins = sorted(self._elsewhere[entry.key], key=lambda seen: (not seen.open, seen.message is None))
        if not (alone and self._first):
            # A file that is one message, and says again what it said some weeks ago, is asking again.
            return next((seen for seen in twins if not alone or seen.open or not seen.gone or not seen.message), None)
        # Last week's request, dropped again, is new work. So is a plain file beside its twin: the names differ.
        for seen in twins:
            moved = seen.file in self._leaving or (seen.gone and seen.modified == self._tracked.file.modified)
            if moved or (seen.open and (seen.gone or _WHOLE not in entry.traits)):
                return seen
        return None

    def _step(self, entry: formats.Entry, before: Seen | None) -> Step:
        tracked = self._tracked
        is_whole = _WHOLE in entry.traits
        marks = _marks(entry, tracked.file.name if is_whole else entry.subject)
        replaced = [replace(before, gone=True)] if before and before.key != entry.key else []
        if before and replaced and before.message and not (before.open or _is_ticked_off(entry, before, marks)):
            before = None  # A note on closed mail would be read, and its work not done.
        modified = tracked.file.modified if is_whole or before is None else before.modified
        seen = Seen(tracked.key, entry.key, entry.traits, modified, marks, before.message if before else None)
        step = Step([seen, *replaced], origin=entry.origin and clip(entry.origin, MAX_SUBJECT_CHARS))
        if before is None or before.message is None:
            if entry.marked_done and (before or self._first):
                self.left_out += 1
            else:
                step.send, step.import_key = entry.message(), entry.key.partition(":")[2]
                if entry.marked_done:  # Added and ticked between two looks. Nobody has had it yet.
                    step.claim = Claim("done", tracked.path, None)
        else:
            if replaced:
                subject = clip(f"Edited: {entry.subject}", MAX_SUBJECT_CHARS)
                step.send = Send(subject=subject, body=entry.text, kind="note", reply_to=before.message)
            if marks > before.marks:
                step.claim = Claim("done", tracked.path, before.message)
        return Step() if before and not step.send and replace(before, open=False) == seen else step


def _marks(entry: formats.Entry, title: str) -> int:
    return entry.marked_done + done_marks(f"{title}\n{entry.text}")


def sent_within(
    tracked: Tracked, new: Sequence[formats.Entry], earlier: Seen, texts: Sequence[str], read: Reader
) -> Iterator[Seen]:
    """Those of a file's new entries that went out as part of an earlier message, whose `texts` are given.

    That message was the whole file, or an entry with what stood below it.
    """
    held = {entry.key: entry for text in texts for entry in read(text)} if was_whole(earlier) else {}
    for entry in new:
        if entry.former_key and (entry.former_key in earlier.key or _stood_above_a_banner(entry, earlier, texts)):
            held[entry.key] = entry
        if was := held.get(entry.key):
            yield Seen(
                tracked.key, entry.key, entry.traits, earlier.modified, _marks(was, was.subject), earlier.message
            )


def _stood_above_a_banner(entry: formats.Entry, earlier: Seen, texts: Sequence[str]) -> bool:
    alike = not {*entry.traits}.isdisjoint(earlier.traits)
    return alike and any(text.startswith(entry.body) and _BANNER.match(text, len(entry.body)) for text in texts)


def was_whole(seen: Seen) -> bool:
    return _WHOLE in seen.traits


def _is_ticked_off(entry: formats.Entry, before: Seen, marks: int) -> bool:
    """Whether a change only records that the work is done. Next week's file may well have a DONE in it too."""
    if _WHOLE not in entry.traits:
        return entry.marked_done or marks > before.marks
    return marks > 0 and any(_key_of(text) in before.key for text in without_done_marks(entry.body))


def is_listed(seen: Seen) -> bool:
    """Whether it shows its file to be an inbox file."""
    return not seen.gone and _WHOLE not in seen.traits


def departure(seen: Seen, tracked: Tracked) -> Step:
    claim = Claim("deleted", tracked.path, seen.message) if seen.message else None
    return Step([replace(seen, gone=True)], claim=claim)


def has_text(content: bytes) -> bool:
    return bool(_text_of(content))


def _text_of(content: bytes) -> str:
    """Empty for a binary file. A stray control character does not make one."""
    text = "" if content.startswith(_BINARY_STARTS) else decode(content).text
    head = text[:4096]
    if len(re.findall("[\x00-\x08\x0e-\x1a]", head)) > max(1, len(head) // 50):
        return ""
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\x00", "").strip()


def _key_of(text: str) -> str:
    return _short(unicodedata.normalize("NFC", " ".join(storable(text).split())).encode())


def _short(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]

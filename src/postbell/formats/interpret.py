"""From labels and values to checked entries. Every format ends here, so all agree on what a word means."""

import hashlib
import re
from collections import Counter
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from postbell.formats import dates, progress, titles, words
from postbell.formats.entry import DateOrder, Entry, Problem, Reading, scope_of
from postbell.formats.source import Draft, Fields, composed, without_debris
from postbell.wire.base import MAX_BODY_BYTES, MAX_RECIPIENTS, MAX_SUBJECT_CHARS, clip
from postbell.wire.errors import Invalid
from postbell.wire.mail import Priority

_LONGEST_NAME = 64
_NOTE_KINDS = ("note", "fyi", "info", "reply")
_PLAIN_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--")
_TICKED = re.compile(r"\[[xX]\]")


def interpret(format: str, drafts: list[Draft], order: DateOrder | None) -> Reading:
    order = order or dates.order_shown_by(
        value for draft in drafts for label, value in draft.fields if words.field_of(label) in ("due", "date", "done")
    )
    reading = Reading(format, [], [], [], [])
    seen: Counter[str] = Counter()
    for draft in drafts:
        if draft.passed_over:
            left = Problem(draft.line, draft.problem or "", draft.sheet)
            reading.passed_over.append(replace(left, code="introduction") if draft.introduction else left)
            continue
        try:
            entry = _entry(draft, order)
        except Invalid as error:
            ambiguous = error.code == "ambiguous_date"
            reading.problems.append(
                Problem(draft.line, error.detail, draft.sheet, "ambiguous_date" if ambiguous else "bad_entry")
            )
            continue
        (reading.notices if draft.notice else reading.entries).append(_keyed(entry, draft, order, seen))
    return reading


def _keyed(entry: Entry, draft: Draft, order: DateOrder | None, seen: Counter[str]) -> Entry:
    plain, former_key = entry, None
    if draft.plain:
        try:
            plain = _entry(draft.plain, order)
        except Invalid:
            plain = replace(entry, key=_digest(entry.key, entry.text))
    if draft.former:
        with suppress(Invalid):
            former_key = _entry(draft.former, order).key
    seen[plain.key] += 1
    key = plain.key if seen[plain.key] == 1 else f"{plain.key}-{seen[plain.key]}"
    if entry.to and not plain.to:
        key += f".{scope_of(entry.to)}"
    return replace(entry, key=key, traits=plain.traits, former_key=former_key if seen[plain.key] == 1 else None)


def _entry(draft: Draft, order: DateOrder | None) -> Entry:
    if draft.problem:
        raise Invalid(draft.problem)
    known, states, details, remarks = _sort(draft.fields)
    body = "\n\n".join(filter(None, (known.get("body"), _clean(draft.body))))
    subject = _subject(" ".join(known.get("subject", "").split()), body)
    to = _recipients(known.get("to", ""))
    origin = clip(" ".join(known.get("from", "").strip("*`").split()), MAX_SUBJECT_CHARS) or None
    priority = _priority(known.get("priority", ""))
    due = _due(known.get("due", ""), order)
    kind = known.get("kind", "task")
    if kind.lower() not in ("task", "note", "message"):
        details.append(("Type", kind))
    if "date" in known:
        details.append(("Date", _written(known["date"])))
    if "id" in known:
        details.append(("Id", known["id"]))

    # Hubs and bridges store these digests. A change in what goes into them would send old mail again.
    address = ((origin or "").lower(), ",".join(sorted(to)), titles.take_status(subject)[0])
    extras = sorted(f"{words.squeeze(label)}={value}" for label, value in details)
    key = _digest(*address, body, priority, dates.spell(due) if due else "", *extras)
    traits = (known.get("id"), "\n".join(address), body)

    verdict = progress.weigh(subject, states, known)
    if words.is_late_rank(known.get("priority", "")):
        remarks.append(("Rank", known["priority"]))
    remarks += [(_clean(label), _clean(value)) for label, value in draft.remarks if value.strip()]
    entry = Entry(
        key=key,
        traits=tuple(f"{rank}{_digest(trait)[:16]}" for rank, trait in enumerate(traits) if trait),
        line=draft.line,
        sheet=draft.sheet,
        origin=origin,
        to=to,
        subject=clip(verdict.subject, MAX_SUBJECT_CHARS),
        body=body,
        details=(*details, *remarks, *(("Status", state) for state in verdict.told)),
        kind="note" if kind.lower() in _NOTE_KINDS else "task",
        priority=priority,
        due=due,
        marked_done=verdict.done,
    )
    if len(entry.text.encode()) > MAX_BODY_BYTES:
        raise Invalid("The text is over the 1 MiB limit for a message. Shorten it, or send it as an attachment.")
    return entry


class _Sorted(NamedTuple):
    known: dict[str, str]
    states: Fields
    details: Fields
    remarks: Fields
    """Details that are no part of the key."""


def _sort(fields: Fields) -> _Sorted:
    known, states, details, remarks = found = _Sorted({}, [], [], [])
    # In a mailbox, a colour is that of the sender's name.
    mailbox = any(label == "read" for label, _ in fields)
    for label, written in sorted(fields, key=lambda pair: words.ranked_field(pair[0])[1]):
        field, value = words.field_of(label), _clean(written).strip()
        if not value:
            continue
        if label == titles.STAMP:
            remarks.append(("Ref", value))
        elif field == "status":
            states.append((label, value))
        elif field == "done" and words.says_yes(value):
            states.append((label, "done"))
        elif field in ("done", "bookkeeping"):
            if progress.is_unread(label, value):
                states.append(("status", "unread"))
            elif not words.is_flag(value) and not (mailbox and label == "color"):
                remarks.append((_clean(label).strip(), value))
        elif field is None or field in known:
            details.append((_clean(label).strip(), value))
        else:
            known[field] = value
    return found


def _clean(text: str) -> str:
    return composed(without_debris(text)).replace("\r\n", "\n").strip("\n").rstrip()


def _subject(subject: str, body: str) -> str:
    if len(subject) > MAX_SUBJECT_CHARS:
        raise Invalid(f"The subject is over {MAX_SUBJECT_CHARS} characters. Move some of it to the body.")
    if not subject and not body:
        raise Invalid("This entry has no subject and no text. Give it one, or remove it.")
    first_line = " ".join(body.lstrip().partition("\n")[0].split())
    return subject or clip(first_line.lstrip("# ") or first_line, 120)


def _recipients(value: str) -> tuple[str, ...]:
    names = words.names(value)
    if len(names) > MAX_RECIPIENTS:
        raise Invalid(f"This entry has more than {MAX_RECIPIENTS} recipients. Split it.")
    if any(len(name) > _LONGEST_NAME for name in names):
        raise Invalid(f"{clip(value, 40)!r} is too long to be a member's name. Name the recipient.")
    return names


def _priority(value: str) -> Priority:
    priority = "normal" if words.is_nothing(value) else words.priority_of(value)
    if priority is None:
        raise Invalid(f"{clip(value, 40)!r} is not a priority. Use urgent, high, normal or low.")
    return priority


def _due(value: str, order: DateOrder | None) -> datetime | None:
    try:
        return None if words.is_nothing(value) else dates.parse(value, order)
    except dates.Ambiguous:
        reason = f"The deadline {value!r} is ambiguous: day-first or month-first? Write it like 2027-01-15."
        raise Invalid(reason, "ambiguous_date") from None
    except ValueError:
        kind = f"{order} date" if order and re.match(r"\d\d?\D\d", value) else "date"
        reason = f"The deadline {clip(value, 40)!r} is not a {kind}."
        raise Invalid(f"{reason} Write it like 2027-01-15 or 2027-01-15 17:00.") from None


def _written(value: str) -> str:
    """Nothing acts on the date of writing, so one that is in doubt is passed on as it stands."""
    try:
        return dates.spell(dates.parse(value, None))
    except ValueError:
        return value


def _digest(*parts: str) -> str:
    """Blind to spacing, curly quotes and ticked boxes, which change when a file is re-saved or worked through."""
    text = "\0".join(" ".join(part.split()) for part in parts).translate(_PLAIN_PUNCTUATION)
    return hashlib.sha256(_TICKED.sub("[ ]", text).encode()).hexdigest()[:32]

"""Messages in JSON or YAML data: a list of them, such lists inside an object, or one message."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from postbell.formats import dates, rows, words
from postbell.formats.source import Draft, Fields, Record

AS_WRITTEN: dict[str, Any] = {"parse_int": str, "parse_float": str, "strict": False}
LISTS = frozenset(("messages", "inbox", "mailbox", "mail", "tasks", "todos", "items", "entries", "data", "queue"))
BY_MEMBER = frozenset(("inboxes", "mailboxes", "agents", "members"))

_DEEPEST_ENVELOPE = 3
_PAYLOADS = frozenset(("payload", "data", "params", "msg"))
_NOTICES = frozenset(
    ("idlenotification", "idle", "shutdownapproved", "teammateterminated", "heartbeat", "keepalive", "readreceipt")
)


def drafts(value: Any, inherited: Fields, line: int, *, by_member: bool = False, depth: int = 0) -> list[Draft] | None:
    if isinstance(value, list):
        listed = [draft_of(item, inherited, line) for item in value]
        return listed if not listed or any(is_message(dict(draft.fields)) for draft in listed) else None
    if not isinstance(value, Record):
        return None
    wraps = any(words.squeeze(key) in LISTS and isinstance(inner, list) for key, inner in value.items())
    if is_message(value) and (not wraps or "from" in value or "subject" in value):
        return [draft_of(value, inherited, line)]
    by_member = by_member or _is_by_member(value)
    found: list[Draft] | None = None
    for key, inner in value.items():
        name, given = words.squeeze(key), inherited
        if status := words.section_status(key):
            given = [*inherited, ("status", status)]
        elif by_member:
            given = [*inherited, ("member", key[:100])]
        within = drafts(inner, given, value.line, by_member=name in BY_MEMBER, depth=depth + 1)
        if within is not None and (within or name in LISTS):
            found = found or []
            found += within
    return (depth < _DEEPEST_ENVELOPE and _envelope(value, found, inherited)) or found


def draft_of(item: Any, inherited: Fields, line: int) -> Draft:
    if not isinstance(item, Record):
        return Draft(line, problem="This list holds something that is not an object. Fix it or remove it.")
    draft = Draft(item.line, fields_of(item) + inherited)
    kinds = [value for label, value in draft.fields if words.field_of(label) == "kind"]
    for label, value in item.items():
        if payload := _payload(label, value):
            draft.refine()
            if isinstance(value, dict) and _name(value):
                draft.plain = Draft(item.line)  # At face value it is only that name, which is too little for a key.
            draft.fields.remove((label, _text(value)))
            kinds += _unpack(payload, draft)
        elif header := _header(label, value):
            draft.refine()
            draft.fields.remove((label, _text(value)))
            draft.fields += header
        elif isinstance(value, dict) and len(value) > 1 and _name(value) and not words.field_of(label):
            draft.remarks += [(f"{label} {key}", text) for key, text in fields_of(value) if text != _name(value)]
    has_text = bool(words.named(pair for pair in draft.fields if pair[1]) & {"subject", "body"})
    # A person's words that are merely filed under "heartbeat" are still mail.
    draft.notice = any(words.squeeze(kind) in _NOTICES and (not has_text or "_" in kind) for kind in kinds)
    if not has_text and (draft.notice or (draft.plain and "from" in words.named(draft.fields))):
        draft.fields.append(("subject", kinds[-1].replace("_", " ") if kinds else "Message"))
    return draft


def is_message(labels: Iterable[str]) -> bool:
    """A package's manifest has a name, a description and an author, and is no mail."""
    labels = [label for label in labels if label != "author"]
    return rows.is_header(labels) or any(label.lower() in ("subject", "task") for label in labels)


def fields_of(item: Mapping[str, Any]) -> Fields:
    return [(label, _text(value)) for label, value in item.items()]


def _envelope(value: Record, within: list[Draft] | None, inherited: Fields) -> list[Draft] | None:
    """One message, if this object addresses a payload. `within` is what was found inside it."""
    payloads = [payload for label, inner in value.items() if (payload := _payload(label, inner))]
    if not payloads:
        return None
    said = fields_of(value) + [pair for label, inner in value.items() for pair in _header(label, inner)]
    parties = words.named(pair for pair in said if pair[0] not in ("author", "owner"))
    if "from" not in parties and "to" not in parties:
        return None
    if within and not (len(within) == 1 and is_message(payloads[0])):
        return None
    draft = draft_of(value, inherited, value.line)
    if within:
        draft.plain = within[0].plain or within[0]
    worded = any(words.named(fields_of(payload)) & {"subject", "body"} for payload in payloads)
    return [draft] if worded or ("payload" in value and "from" in parties and "to" in parties) else None


def _header(label: str, value: Any) -> Fields:
    """The fields of an object that holds a message's addresses."""
    is_header = isinstance(value, dict) and label.lower() in ("header", "headers", "envelope", "routing")
    return fields_of(value) if is_header and {"from", "to"} <= value.keys() else []


def _payload(label: str, value: Any) -> Mapping[str, Any] | None:
    """The object that stands where a message's text would, even if it was written out as a string."""
    if not isinstance(value, dict) and not (isinstance(value, str) and value.startswith("{")):
        return None
    if words.field_of(label) not in ("subject", "body") and words.squeeze(label) not in _PAYLOADS:
        return None
    if isinstance(value, dict):
        return value
    try:
        inner: dict[str, Any] = json.loads(value, **AS_WRITTEN)
    except ValueError:
        return None
    return inner


def _unpack(payload: Mapping[str, Any], draft: Draft) -> list[str]:
    """Add a payload's fields to the draft, and return the kinds that it claims to be."""
    kinds = []
    said = set(draft.fields)
    for label, value in payload.items():
        if inner := _payload(label, value):
            kinds += _unpack(inner, draft)
            continue
        field, text = words.field_of(label), _text(value)
        if (label, text) in said:
            continue
        if field in ("subject", "body") or _is_usable(field, text):
            draft.fields.append((label, text))
        else:
            # A status in here is that of the work reported on, and a `to` may be a date's or a file's.
            shown = json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else text
            (draft.remarks if field else draft.fields).append((label, shown))
            kinds += [text] * (field == "kind")
    return kinds


def _is_usable(field: str | None, text: str) -> bool:
    if field == "priority":
        return words.priority_of(text) is not None
    return field == "id" or (field == "due" and dates.is_date(text))


def _is_by_member(value: Record) -> bool:
    """As in `{"li": [...], "bob": [...]}`. If the keys are no members' names, the hub says so."""
    return len(value) > 1 and all(
        isinstance(inner, list) and words.squeeze(key) not in LISTS and not words.section_status(key)
        for key, inner in value.items()
    )


def _name(value: Mapping[str, Any]) -> str | None:
    name = value.get("login") or value.get("username") or value.get("name")
    return name if isinstance(name, str) else None


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, dict):
        name = _name(value)
        return json.dumps(value, ensure_ascii=False, sort_keys=True) if name is None else name
    return "" if value is None else json.dumps(value)

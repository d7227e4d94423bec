"""YAML mailboxes, which hold what JSON ones do. They are read as events, so every value stays text."""

import re
from typing import Any

import yaml

from postbell.formats import front_matter, messages, openings, records, words
from postbell.formats.entry import Unreadable
from postbell.formats.source import Draft, Record, Source

_DEEPEST = 20
_TOP = r"(?>[ \t]*+(?:#.*+|---)?\n)*+"
_MAILBOX = re.compile(rf"{_TOP}(?:messages|inbox|mailbox):(?: *+\[\]|[ \t]*+\n{_TOP}[ \t]*+-\s)")
_LIST = re.compile(rf"{_TOP}- [a-z_]++: .*+\n  [a-z_]++:")


def read(source: Source) -> list[Draft] | None:
    named, sure = source.is_named(".yaml", ".yml"), _MAILBOX.match(source.data)
    if not (named or sure or _LIST.match(source.data)):
        return None
    try:
        documents = _documents(source.data)
    except yaml.YAMLError as error:
        if not sure:
            return None
        mark = getattr(error, "problem_mark", None)
        line, complaint = (
            mark.line + 1 if mark else 1,
            getattr(error, "problem", None) or "it holds a control character",
        )
        raise Unreadable(f"{source.name} cannot be read as YAML at line {line}: {complaint}. Fix it.", line) from None
    if not all(isinstance(document, (Record, list)) for document in documents):
        return None
    if any(map(_is_form, documents)):
        return [Draft(1, problem="This is an issue form, which asks for nothing, so it is left out.", passed_over=True)]
    whole = documents[0] if len(documents) == 1 else documents
    drafts = records.drafts(whole, [], 1) if _may_hold_mail(whole) else None
    if not drafts:
        return [] if sure and drafts is not None else None
    if not any(map(_is_work, drafts)):
        return None
    # Simple YAML is also a run of fields in plain text, and may be stored as that: each entry, or the first alone.
    as_text = _as_text(source.text, source.name)
    if len(as_text) != len(drafts) and len(drafts) > 1:
        as_text = _as_text("\n".join(source.text.split("\n")[: drafts[1].line - 1]), source.name)[:1]
    for draft, former in zip(drafts, as_text, strict=False):
        draft.former = former.plain or former
    return drafts


def _as_text(text: str, name: str) -> list[Draft]:
    return [draft for draft in messages.read(Source(text.encode(), name)) or () if not draft.passed_over]


def _is_form(value: Any) -> bool:
    """An issue form has a title, assignees and a body, but that body is a list of things to fill in."""
    body = value.get("body") if isinstance(value, Record) else None
    return isinstance(body, list) and any(
        isinstance(part, Record) and {"type", "attributes"} <= {*part} for part in body
    )


def _may_hold_mail(value: Any) -> bool:
    """Most YAML is settings, where an object at any depth can have a title, an owner or a sender."""
    if not isinstance(value, Record):
        return True
    lists = [key for key, inner in value.items() if isinstance(inner, list) and inner and isinstance(inner[0], Record)]
    wrappers = {words.squeeze(key) for key, inner in value.items() if not isinstance(inner, str)}
    return bool(lists or wrappers & (records.LISTS | records.BY_MEMBER)) or "from" in words.named(value.items())


def _is_work(draft: Draft) -> bool:
    named = words.named(pair for pair in draft.fields if pair[0] != "name")
    tracked = named & {"to", "status", "done", "due", "priority"}
    return bool(named & {"subject", "body"}) and (
        (openings.is_mail(draft.fields) and "from" in named) or ("subject" in named and bool(tracked))
    )


def _documents(text: str) -> list[Any]:
    lines = text.split("\n")
    collections: list[list[Any]] = [[]]
    starts: list[int] = []
    for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        if isinstance(event, yaml.AliasEvent):
            raise _refusal("an alias (*name) is not read", event)
        if isinstance(event, yaml.ScalarEvent):
            collections[-1].append(front_matter.scalar(event, lines))
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(starts) == _DEEPEST:
                raise _refusal("it is nested too deeply", event)
            collections.append([])
            starts.append(event.start_mark.line + 1 if event.start_mark else 1)
        elif isinstance(event, yaml.CollectionEndEvent):
            items, line = collections.pop(), starts.pop()
            collections[-1].append(_record(items, line, event) if isinstance(event, yaml.MappingEndEvent) else items)
    return [document for document in collections[0] if document != ""]


def _record(items: list[Any], line: int, end: yaml.Event) -> Record:
    record = Record(zip(map(str, items[::2]), items[1::2], strict=True))
    if 2 * len(record) < len(items):
        raise _refusal(f"the entry from line {line} has a field twice, so a dash may be missing", end)
    record.line = line
    return record


def _refusal(complaint: str, event: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=complaint, problem_mark=event.start_mark)

"""JSON mailboxes: a list of messages, such a list inside an object, one message, or JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from postbell.formats import rows, words
from postbell.formats.entry import Unreadable
from postbell.formats.source import Draft, Fields, Source

_OPENS_AS_JSON = re.compile(r'\s*+(?:\{\s*+["}]|\[\s*+(?:[{"]|\]\s*+\Z))')
_COMMENT = re.compile(r"^[ \t]*+//.*", re.MULTILINE)
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}]', re.DOTALL)
_OBJECT_START = re.compile(r"^([ \t]*+)[\[,]?[ \t]*+(?=\{)", re.MULTILINE)
_LISTS = frozenset(("messages", "inbox", "mailbox", "mail", "tasks", "todos", "items", "entries", "data", "queue"))
_BY_MEMBER = frozenset(("inboxes", "mailboxes", "agents", "members"))


class _Object(dict[str, Any]):
    line: int


def read(source: Source) -> list[Draft] | None:
    text = _COMMENT.sub("", source.data)
    named = source.is_named(".json", ".jsonl", ".ndjson") and text.lstrip().startswith(("{", "["))
    if not named and not _OPENS_AS_JSON.match(text):
        return None
    try:
        return _read(text, source.name)
    except RecursionError:
        raise Unreadable(f"{source.name} is nested too deeply to be a mailbox. Give a list of messages.") from None


def _read(text: str, name: str) -> list[Draft] | None:
    try:
        return _drafts(json.loads(text, **_options(text, 1)), [], 1)
    except json.JSONDecodeError as error:
        line, complaint = error.lineno, error.msg
    drafts = list(_salvage(text))
    if any(_is_message(dict(draft.fields)) for draft in drafts):
        return drafts
    if drafts and not any(draft.problem for draft in drafts):
        return None
    raise Unreadable(f"{name} is not valid JSON at line {line}: {complaint}. Fix it and save it.", line)


def _options(text: str, line: int) -> dict[str, Any]:
    """Have the decoder keep numbers as written, and give each object its line."""
    lines = _lines_of_objects(text, line)

    def locate(pairs: list[tuple[str, Any]]) -> _Object:
        found = _Object(pairs)
        found.line = next(lines, line)
        return found

    return {"object_pairs_hook": locate, "parse_int": str, "parse_float": str, "strict": False}


def _lines_of_objects(text: str, line: int) -> Iterator[int]:
    """The line on which each object opens, in the order in which they close, which is the decoder's."""
    opened, counted = [], 0
    for token in _TOKEN.finditer(text):
        if token[0] == "{":
            line += text.count("\n", counted, token.start())
            counted = token.start()
            opened.append(line)
        elif token[0] == "}" and opened:
            yield opened.pop()


def _salvage(text: str) -> Iterator[Draft]:
    """Read each object that starts a line by itself: JSON Lines, or the sound entries of a broken list."""
    starts = list(_OBJECT_START.finditer(text))
    indents = Counter(len(start[1]) for start in starts)
    if text.lstrip().startswith("["):
        # The first entry may share its line with the bracket.
        indent = min((len(start[1]) for start in starts if "[" not in start[0]), default=0)
    else:
        indent = min((width for width, count in indents.items() if count > 1), default=min(indents, default=0))
    offsets = [start.end() for start in starts if len(start[1]) == indent or (start is starts[0] and "[" in start[0])]
    line, counted = 1, 0
    for start, end in zip(offsets, [*offsets[1:], len(text)], strict=False):
        line += text.count("\n", counted, start)
        counted = start
        try:
            piece = text[start:end]
            value, length = json.JSONDecoder(**_options(piece, line)).raw_decode(piece)
        except json.JSONDecodeError as error:
            yield Draft(line, problem=f"This entry is not valid JSON: {error.msg}. Fix it and save the file.")
            continue
        yield from _drafts(value, [], line) or [Draft(line, _fields(value))]
        if stray := piece[length:].lstrip(" \t\n,]}"):
            problem = "This is not a JSON object on a line of its own. Fix it or remove it."
            yield Draft(line + text.count("\n", start, end - len(stray)), problem=problem)


def _drafts(value: Any, inherited: Fields, line: int, *, by_member: bool = False) -> list[Draft] | None:
    if isinstance(value, list):
        drafts = [_draft(item, inherited, line) for item in value]
        return drafts if not drafts or any(_is_message(dict(draft.fields)) for draft in drafts) else None
    if not isinstance(value, _Object):
        return None
    wraps = any(words.squeeze(key) in _LISTS and isinstance(inner, list) for key, inner in value.items())
    if _is_message(value) and (not wraps or "from" in value or "subject" in value):
        return [_draft(value, inherited, line)]
    by_member = by_member or _is_by_member(value)
    found: list[Draft] | None = None
    for key, inner in value.items():
        name, given = words.squeeze(key), inherited
        if status := words.section_status(key):
            given = [*inherited, ("status", status)]
        elif by_member:
            given = [*inherited, ("member", key[:100])]
        within = _drafts(inner, given, value.line, by_member=name in _BY_MEMBER)
        if within is not None and (within or name in _LISTS):
            found = found or []
            found += within
    return found


def _is_by_member(value: _Object) -> bool:
    """As in `{"li": [...], "bob": [...]}`. If the keys are no members' names, the hub says so."""
    return len(value) > 1 and all(
        isinstance(inner, list) and words.squeeze(key) not in _LISTS and not words.section_status(key)
        for key, inner in value.items()
    )


def _draft(item: Any, inherited: Fields, line: int) -> Draft:
    if isinstance(item, _Object):
        return Draft(item.line, _fields(item) + inherited)
    return Draft(line, problem="This list holds something that is not an object. Fix it or remove it.")


def _is_message(labels: Iterable[str]) -> bool:
    """A package's manifest has a name, a description and an author, and is no mail."""
    labels = [label for label in labels if label != "author"]
    return rows.is_header(labels) or any(label.lower() in ("subject", "task") for label in labels)


def _fields(item: _Object) -> Fields:
    return [(label, _text(value)) for label, value in item.items()]


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, dict):
        name = value.get("login") or value.get("username") or value.get("name")
        return name if isinstance(name, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
    return "" if value is None else json.dumps(value)

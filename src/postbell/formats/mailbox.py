"""JSON mailboxes: one document, JSON Lines, or the sound entries of a broken list."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from postbell.formats import records, words
from postbell.formats.entry import Unreadable
from postbell.formats.source import Draft, Record, Source

_OPENS_AS_JSON = re.compile(r'\s*+(?:\{\s*+["}]|\[\s*+(?:[{"]|\]\s*+\Z))')
_COMMENT = re.compile(r"^[ \t]*+//.*", re.MULTILINE)
_TOKEN = re.compile(r'"(?>[^"\\]|\\.)*+"?|[{}]', re.DOTALL)
_OBJECT_START = re.compile(r"^([ \t]*+)[\[,]?[ \t]*+(?=\{)", re.MULTILINE)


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
        return records.drafts(json.loads(text, **_options(text, 1)), [], 1)
    except json.JSONDecodeError as error:
        line, complaint = error.lineno, error.msg
        if complaint == "Extra data" and (letter := _with_text_below(text, error.pos)):
            return [letter]
    drafts = list(_salvage(text))
    if any(records.is_message(dict(draft.fields)) for draft in drafts):
        return drafts
    if drafts and not any(draft.problem for draft in drafts):
        return None
    raise Unreadable(f"{name} is not valid JSON at line {line}: {complaint}. Fix it and save it.", line)


def _with_text_below(text: str, end: int) -> Draft | None:
    """An object above prose is that message's front matter."""
    head, below = json.loads(text[:end], **_options(text, 1)), text[end:]
    if not isinstance(head, Record) or re.search(r"(?m)^[ \t,\[]*+\{", below) or not re.search(r"\w", below):
        return None
    draft = records.draft_of(head, [], 1)
    if not records.is_message(head) or "body" in words.named(draft.fields):
        return None
    draft.body = below
    return draft


def _options(text: str, line: int) -> dict[str, Any]:
    """Have the decoder keep numbers as written, and give each object its line."""
    lines = _lines_of_objects(text, line)

    def locate(pairs: list[tuple[str, Any]]) -> Record:
        found = Record(pairs)
        found.line = next(lines, line)
        return found

    return {"object_pairs_hook": locate, **records.AS_WRITTEN}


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
        yield from records.drafts(value, [], line) or [records.draft_of(value, [], line)]
        if stray := piece[length:].lstrip(" \t\n,]}"):
            problem = "This is not a JSON object on a line of its own. Fix it or remove it."
            yield Draft(line + text.count("\n", start, end - len(stray)), problem=problem)

"""YAML or JSON between two `---` lines. YAML is read as events, so nothing is built and every value stays text."""

import json
import re
from itertools import pairwise

import yaml

from postbell.formats import records, words
from postbell.formats.markdown import Line
from postbell.formats.source import Fields
from postbell.wire.errors import Invalid

_MOST_LINES = 500
_MOST_CHARS = 64 * 1024
_DEEPEST = 8
OPENER = re.compile(r"---(?: ?(?:json|ya?ml))?", re.IGNORECASE)
_KEY = re.compile(r"[\w\"'][\w \"'-]{0,60}:(?: |$)")


def read_block(lines: list[Line], start: int) -> tuple[Fields, int] | None:
    """The fields of the block that opens at `start`, and the index of the line after it. None if it is not YAML."""
    if not OPENER.fullmatch(lines[start].text):
        return None
    for end in range(start + 1, min(start + _MOST_LINES, len(lines))):
        if lines[end].text in ("---", "..."):
            block = [line.text for line in lines[start + 1 : end]]
            fields = _fields(block) if _looks_like_yaml(block) else _json(lines[start + 1 : end])
            return None if fields is None else (fields, end + 1)
    return None


def _json(block: list[Line]) -> Fields | None:
    if not block or not block[0].text.startswith("{"):
        return None
    try:
        return records.fields_of(json.loads("\n".join(line.written for line in block), **records.AS_WRITTEN))
    except (ValueError, RecursionError):
        return None


def _looks_like_yaml(block: list[str]) -> bool:
    if not block or sum(map(len, block)) > _MOST_CHARS:
        return False
    # Fields and a body between two rules can be valid YAML by chance. Blank lines round the body give them away.
    paragraphs = (line for above, line in pairwise(block) if line and not above)
    if not block[-1] and any(words.field_of(line.partition(":")[0]) in (None, "body") for line in paragraphs):
        return False
    return _KEY.match(block[0]) is not None and all(line[:1] in " -#]" or _KEY.match(line) for line in block)


def _fields(block: list[str]) -> Fields | None:
    parts: list[list[str]] = []
    depth, anchored = 0, False
    try:
        for event in yaml.parse("\n".join(block), getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            if isinstance(event, yaml.AliasEvent):
                if not anchored:
                    return None
                raise Invalid("This front matter uses a YAML alias (*name), which is not read. Write the value out.")
            if isinstance(event, yaml.NodeEvent):
                anchored = anchored or event.anchor is not None
                if depth == 1:
                    parts.append([])
            if isinstance(event, yaml.ScalarEvent) and parts:
                parts[-1].append(scalar(event, block))
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST:
                raise Invalid("This front matter is nested too deeply. Give each field a plain value or a list.")
    except yaml.YAMLError:
        return None
    return [(" ".join(label), ", ".join(value)) for label, value in zip(parts[::2], parts[1::2], strict=False)]


def scalar(event: yaml.ScalarEvent, block: list[str]) -> str:
    if event.style:
        return event.value
    # To YAML, the end of "subject: Fix #12" is a comment.
    end = event.end_mark
    if end and end.line < len(block) and re.match(r" +#\S", block[end.line][end.column : end.column + 9]):
        return event.value + block[end.line][end.column :]
    return "" if event.value in ("~", "null") else event.value

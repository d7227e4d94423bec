"""Adding keys to someone's TOML file as whole lines, and taking them out again.

A round-trip TOML library can move its owner's keys into another table when it adds one. Lines cannot, and each result
is parsed before it is returned.
"""

import json
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress

from postbell.workspace.edits import newline_of

_TAG = " # postbell"
_UNTIL_NEXT_TABLE = r"(?:[ \t]*[^\[\s].*\n?|[ \t\r]*\n)*"


def put(text: str, table: str, values: Mapping[str, object]) -> str:
    """Raises ValueError if the text is not TOML, or has the table in a form that a line cannot add to."""
    present = _table(text, table)
    if not (missing := {key: value for key, value in values.items() if present.get(key) != value}):
        return text
    newline = newline_of(text)
    pairs = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in missing.items()]
    lines = "".join(pair + _TAG + newline for pair in pairs)
    text += newline if text and not text.endswith("\n") else ""
    if section := re.search(rf"(?m)^({_header(table)}.*\n)({_UNTIL_NEXT_TABLE})", text):
        kept = re.sub(rf"(?m)^(?:{'|'.join(missing)}) = .*{_TAG}\r?\n", "", section[2])
        text = text[: section.end(1)] + lines + kept + text[section.end() :]
    else:
        text += f"{newline if text else ''}[{table}]{_TAG}{newline}{lines}"
    with suppress(ValueError):
        if all(_table(text, table).get(key) == value for key, value in values.items()):
            return text
    raise ValueError(f"`{table}` is written in a form that Postbell cannot add to; give it {', '.join(pairs)}")


def remove(text: str, table: str, *, whole: bool) -> str:
    """Take out the lines that `put` added. With `whole`, all that the table and its subtables have gained goes too."""
    header = _header(table, subtables=whole)

    def emptied(section: re.Match[str]) -> str:
        gap, heading, body = section.groups("")
        if whole:
            return remarks[0] if (remarks := re.search(r"(?m)^(?:[ \t]*(?:#.*)?\r?\n)*\Z", body)) else ""
        body = re.sub(rf"(?m)^.*{_TAG}\r?\n", "", body)
        return body if _TAG in heading and not tomllib.loads(body) else gap + heading + body

    rest = re.sub(rf"(?m)(^\r?\n)?^({header}.*\n)({_UNTIL_NEXT_TABLE})", emptied, text)
    tomllib.loads(rest)
    return rest


def _header(table: str, *, subtables: bool = False) -> str:
    name = r"\s*\.\s*".join(rf'"?{re.escape(part)}"?' for part in table.split("."))
    return rf"[ \t]*\[\s*{name}\s*{'[].]' if subtables else ']'}"


def _table(text: str, table: str) -> dict[str, object]:
    found = tomllib.loads(text)
    for part in table.split("."):
        if not isinstance(found := found.get(part, {}), dict):
            raise ValueError(f"`{part}` is not a table")
    return found

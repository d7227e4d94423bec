"""Runs of `Label: value` lines, whether bare like mail headers, bold or bulleted."""

import re

from postbell.formats import words
from postbell.formats.markdown import Line
from postbell.formats.source import Fields

_FIELD = re.compile(
    r"\s*+(?:[-*+•]\s++)?(?P<bold>\*\*|__|\*|)(?P<label>[^\W\d_][\w-]{0,30}(?: [\w-]{1,20}){0,2}) ?"
    r"(?::(?P=bold)|(?P=bold) ?:|(?P<whole>:))(?!//)\s*+(?P<value>.*)"
)
_BETWEEN_FIELDS = re.compile(r" [|·•] | (?=\*\*\w{2,12}(?::\*\*|\*\*:))")


def read_block(lines: list[Line], start: int, *, expected: bool = False) -> tuple[Fields, int]:
    """The fields from `start` on, and the index of the line after them. Where they are `expected`, any label counts."""
    fields: Fields = []
    seen: set[str] = set()
    end, packed = start, False
    while end < len(lines):
        # Word processors put a blank line after every line.
        spaced = bool(fields) and not lines[end].text and end + 1 < len(lines)
        line = lines[end + spaced]
        found = [] if line.quoted else _read_line(line.text)
        if not found:
            if spaced or not fields or line.quoted or not _continues(line, lines[start]):
                break
            fields.append(("", line.text.strip()))
            end += 1
            continue
        label, bold = found[0][0], line.text.lstrip("-+• ").startswith(("**", "__"))
        field = words.field_of(label)
        if label.lower() in seen and field is not None:
            break
        if field is None and not bold and (spaced or not expected) and (spaced or not fields or " " in label):
            break
        if spaced and (field is None or (not bold and (packed or label.lower().startswith("note")))):
            break
        packed = packed or (bool(fields) and not spaced)
        fields += found
        seen.update(label.lower() for label, _ in found)
        end += 1 + spaced
    return _unfold(fields), end


def is_field(line: Line) -> bool:
    return not line.quoted and bool(_read_line(line.text))


def _read_line(text: str) -> Fields:
    several = [_FIELD.match(part) for part in _BETWEEN_FIELDS.split(text)]
    if not all(found and words.field_of(found["label"]) for found in several):
        several = [_FIELD.match(text)]
    return [(found["label"], _value(found)) for found in several if found]


def _value(found: re.Match[str]) -> str:
    value = found["value"].removesuffix("<br>").removesuffix(" \\")
    return value.removesuffix(found["bold"]) if found["whole"] else value


def _continues(line: Line, first: Line) -> bool:
    """A long mail header is folded onto indented lines."""
    return first.text[:1].isalpha() and line.text[:1].isspace() and line.text.lstrip()[:1] not in "-*+"


def _unfold(fields: Fields) -> Fields:
    parts: list[tuple[str, list[str]]] = []
    for label, value in fields:
        if label:
            parts.append((label, []))
        parts[-1][1].append(value)
    return [(label, " ".join(values)) for label, values in parts]

"""Markdown line by line: Google Docs' escapes undone, and code and comments told from structure."""

import re
from typing import NamedTuple

_FENCE = re.compile(r"\s*+(`{3,}+(?!.*`)|~{3,}+)")
_HEADING = re.compile(r" {0,3}(#{1,6})(?:\s+|(?=\[))(.*)")
_RULE = re.compile(r" {0,3}(?:(?>[-*_=] ?){3,}+|[—–─]++-*+)")
_BANNER = re.compile(r" {0,3}(?:[-=~─━═<]{3,}+|[*#_]{4,}+|\*{3} )( ?\[?\w.{0,120}?)[-=~*#_─━═>]{3,200}+")
_TAG = re.compile(r"[\[<](/?(?:message|msg|mail|packet|hand-?off)\b[^\[\]<>]{0,60})[\]>]", re.IGNORECASE)
_ESCAPE = re.compile(r"(`[^`\\]*+(?>\\[^`][^`\\]*+)*+`)|\\([\\`*_{}\[\]#+\-!<>~=&(]|(?<=\d\\)\.|\))")
_LITERAL_BACKSLASH = re.compile(r"(?<!\\)\\\w(?<!_)")


class Line(NamedTuple):
    number: int
    text: str
    quoted: bool
    """In a code fence or a comment, where an entry is only an example."""
    written: str = ""
    """With its backslashes."""

    @property
    def is_rule(self) -> bool:
        return not self.quoted and _RULE.fullmatch(self.text) is not None

    @property
    def banner(self) -> str | None:
        """The words of a line such as `=== MESSAGE 4 ===`."""
        found = None if self.quoted else _BANNER.fullmatch(self.text) or _TAG.fullmatch(self.text)
        return found[1].strip() if found else None

    @property
    def heading(self) -> tuple[int, str] | None:
        """The level and the title."""
        found = None if self.quoted else _HEADING.match(self.text)
        if found is None:
            return None
        title = found[2].removesuffix(" " + found[1]).replace("**", "")
        return len(found[1]), (title.rpartition(" {#")[0] or title if title.endswith("}") else title).strip()


def split(text: str) -> list[Line]:
    written = [line.rstrip() for line in text.split("\n")]
    lines = [Line(number, _unescape(line), False, line) for number, line in enumerate(written, 1)]
    opened, closer = 0, ""
    for index, line in enumerate(lines):
        bare = line.text.lstrip()
        if not closer:
            if fence := _FENCE.match(bare):
                opened, closer = index, fence[1]
            elif bare.startswith("<!--"):
                opened, closer = index, "-->"
        if closer == "-->":
            closes = closer in bare
        else:
            closes = bool(closer) and index > opened and bare.startswith(closer) and not bare.strip(closer[0])
        # Only what is closed counts as quoted: a forgotten fence must not hide every later entry.
        if closes:
            escaped = written[opened] != lines[opened].text
            for at in range(opened, index + 1):
                lines[at] = Line(at + 1, lines[at].text if escaped else written[at], True)
            closer = ""
    return lines


def _unescape(line: str) -> str:
    # Docs doubles real backslashes, so a line with a single one before a letter holds a path or a pattern.
    if "\\" not in line or _LITERAL_BACKSLASH.search(line):
        return line
    return _ESCAPE.sub(lambda found: found[1] or found[2], line)

"""The marked block: the only part of a workspace file that Postbell owns."""

import re
from itertools import pairwise

from postbell.workspace.edits import newline_of

BEGIN = "<!-- postbell:begin (Postbell rewrites this block; write outside it) -->"
END = "<!-- postbell:end -->"

_MARKER = re.compile(r"(?<![^\r\n])<!-- postbell:(begin|end)\b[^\r\n>]*-->(?=[ \t]*(?![^\r\n]))")
_UNDECODED = re.compile("[\udc80-\udcff]")


def find_block(text: str) -> tuple[int, int] | None:
    """The first begin marker whose next marker is an end. Text after a stray marker may be the owner's."""
    for first, second in pairwise(_MARKER.finditer(text)):
        if (first[1], second[1]) == ("begin", "end"):
            return first.start(), second.end()
    return None


def stray_markers(text: str) -> list[int]:
    """Where markers stand that are not the block's own."""
    start, end = find_block(text) or (0, 0)
    return [marker.start() for marker in _MARKER.finditer(text) if not start <= marker.start() < end]


def outside_block(text: str) -> str:
    start, end = find_block(text) or (0, 0)
    return text[:start] + text[end:]


def with_block(text: str, content: str) -> str:
    """`text` with its block holding `content`. A text that has no block gets one at its end."""
    newline = newline_of(text)
    if _UNDECODED.search(text):
        # The file is in some 8-bit encoding, and ASCII is all that those agree on.
        content = content.replace("…", "...").encode("ascii", "backslashreplace").decode()
    block = "\n".join((BEGIN, content.strip("\n"), END)).replace("\n", newline)
    if span := find_block(text):
        return text[: span[0]] + block + text[span[1] :]
    gap = "" if not text else newline if text.endswith(("\n", "\r")) else newline * 2
    return text + gap + block + newline

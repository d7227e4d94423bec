"""Other people's words, made safe to put in a prompt or a file that a model reads."""

import re
import unicodedata

TOKEN = re.compile(r"(?<![A-Za-z0-9])pb_[A-Za-z0-9_-]{43}(?![A-Za-z0-9])")
REMOVED = "[token removed]"

_SHORT = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
# "<" could open a marker or a tag. After "@", Claude Code and Gemini CLI read a path and include that file.
_ACTIVE = "<@"
_INVISIBLE = ("Cc", "Cf", "Cs", "Zl", "Zp")


def quote(text: str, limit: int = 2000) -> str:
    """One line of JSON string, with at most `limit` characters between its quotes and no Postbell token."""
    pieces = [_escape(character) for character in TOKEN.sub(REMOVED, text[: limit * 4 + 50])[: limit + 1]]
    size = sum(map(len, pieces))
    if size > limit:
        while pieces and size >= limit:
            size -= len(pieces.pop())
        pieces.append("…")
    return f'"{"".join(pieces)}"'


def _escape(character: str) -> str:
    if character in _SHORT:
        return _SHORT[character]
    if character in _ACTIVE or unicodedata.category(character) in _INVISIBLE:
        units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2)
        return "".join(f"\\u{unit}" for unit in units.split())
    return character

"""Other people's words, made safe to put in a prompt or a file that a model reads."""

import re
import unicodedata

TOKEN = re.compile(r"(?<![A-Za-z0-9])pb_[A-Za-z0-9_-]{43}(?![A-Za-z0-9])")
REMOVED = "[token removed]"

_SHORT = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
# "<" could open a marker or a tag. After "@", Claude Code and Gemini CLI read a path and include that file.
_ACTIVE = "<@"
_INVISIBLE = ("Cc", "Cf", "Cs", "Zl", "Zp")
_MAY_ACT = re.compile(r"@|<(?![\s\d=])|\r(?!\n)|[^\r\n\t -~]")
_ADDRESS = re.compile(r"(?<=[A-Za-z0-9])@(?=[\w-]{1,63}\.[A-Za-z])")


def quote(text: str, limit: int = 2000) -> str:
    """One line of JSON string, with at most `limit` characters between its quotes and no Postbell token."""
    pieces = [_escape(character) for character in TOKEN.sub(REMOVED, text[: limit * 4 + 50])[: limit + 1]]
    size = sum(map(len, pieces))
    if size > limit:
        while pieces and size >= limit:
            size -= len(pieces.pop())
        pieces.append("…")
    return f'"{"".join(pieces)}"'


def quote_lines(text: str, *, keep_addresses: bool) -> str:
    """A block with a margin, for text that must be read whole. Only what could act is escaped, so code stays legible.

    With `keep_addresses` the @ of an e-mail address is left, for a reader that takes it for no file's path.
    """
    text = TOKEN.sub(REMOVED, text)
    keep = {match.start() for match in _ADDRESS.finditer(text)} if keep_addresses else set()

    def escape(match: re.Match[str]) -> str:
        return match[0] if match.start() in keep else _escape(match[0])

    lines = _MAY_ACT.sub(escape, text).replace("\r\n", "\n").split("\n")
    return "\n".join(f"> {line}".rstrip() for line in lines)


def _escape(character: str) -> str:
    if character in _SHORT:
        return _SHORT[character]
    if character in _ACTIVE or unicodedata.category(character) in _INVISIBLE:
        units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2)
        return "".join(f"\\u{unit}" for unit in units.split())
    return character

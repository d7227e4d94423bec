"""What search matches on. The hub splits text itself, so that both stores find exactly the same messages."""

import re
import unicodedata
from collections.abc import Iterable

from postbell.store.tables.mail import MessageRow

# Scripts written without spaces are matched a character at a time.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_TERM = re.compile(rf"({_WORD.pattern})(\*?)")
_ACCENTS = re.compile("[\u0300-\u036f]")
_MAX_WORD_CHARS = 64
_MAX_INDEX_BYTES = 600_000
"""Of distinct words, per message. PostgreSQL holds under 1 MB in one tsvector."""


def indexed(message: MessageRow, recipients: Iterable[str]) -> str:
    words = dict.fromkeys([sent_by(message.sender), *map(sent_to, recipients)])
    words.update(dict.fromkeys(map(_stem, dict.fromkeys(_WORD.findall(_fold(f"{message.subject} {message.body}"))))))
    text = " ".join(words)
    if len(text) * 4 > _MAX_INDEX_BYTES:
        text = text.encode()[:_MAX_INDEX_BYTES].decode(errors="ignore").rstrip()
    return text


def wanted(query: str) -> list[str]:
    """The words of a query. Nothing in it is syntax, except that `cert*` matches words that start so."""
    terms = _TERM.findall(_fold(query))
    return [*dict.fromkeys(_stem(word) + (star if len(word) > 2 else "") for word, star in terms)]


def sent_by(name: str) -> str:
    return f"0f{name.encode().hex()}"


def sent_to(name: str) -> str:
    return f"0t{name.encode().hex()}"


def _fold(text: str) -> str:
    return text.lower() if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())


def _stem(word: str) -> str:
    plural = len(word) > 3 and word[-1] == "s" and word[-2] != "s"
    return (word[:-1] if plural else word)[:_MAX_WORD_CHARS]

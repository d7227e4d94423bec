"""What search matches on. The hub splits text itself, so that both stores find exactly the same messages."""

import re
import unicodedata
from collections.abc import Iterable

from postbell.store.tables.mail import MessageRow
from postbell.wire.mail import PRIORITIES

# Scripts written without spaces are matched a character at a time.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ASCII_WORDS = bytes(byte if chr(byte).isalnum() else 32 for byte in range(256))
_ACCENTS = re.compile("[\u0300-\u036f]")
_PLURAL = re.compile(r"s (?<=[^ ]{2}[^ s]s )")
_MAX_WORD_CHARS = 64
_MAX_INDEX_BYTES = 600_000
"""Of distinct words, per message. PostgreSQL holds under 1 MB in one tsvector."""


def indexed(message: MessageRow, recipients: Iterable[str]) -> str:
    words = _words(f"{message.subject} {message.body}")
    text = " ".join(dict.fromkeys([*labels(message.sender, recipients, message.kind, message.rank), *words]))
    if len(text) * 4 > _MAX_INDEX_BYTES:
        text = text.encode()[:_MAX_INDEX_BYTES].decode(errors="ignore").rstrip()
    return text


def wanted(query: str) -> list[str]:
    """The words of a query. Nothing in it is syntax, except that `cert*` matches words that start so."""
    terms = []
    for part in query.split():
        terms += (words := _words(part))
        if part.endswith("*") and words and len(words[-1]) > 2:
            terms[-1] += "*"
    return [*dict.fromkeys(terms)]


def labels(sender: str | None, recipients: Iterable[str], kind: str | None, rank: int | None) -> list[str]:
    """Words that stand for a message's envelope, so that the index can combine filters. The usual has none."""
    found = [f"0t{name.encode().hex()}" for name in recipients]
    if sender:
        found.append(f"0f{sender.encode().hex()}")
    if kind == "note":
        found.append("0note")
    if rank is not None and PRIORITIES[rank] != "normal":
        found.append(f"0{PRIORITIES[rank]}")
    return found


def _words(text: str) -> list[str]:
    """In lower case, without accents or a plural's s."""
    if text.isascii():
        spaced = text.lower().encode().translate(_ASCII_WORDS).decode()
    else:
        spaced = " ".join(_WORD.findall(_ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())))
    words = _PLURAL.sub(" ", f"{spaced} ").split()
    return [word[:_MAX_WORD_CHARS] for word in words] if max(map(len, words), default=0) > _MAX_WORD_CHARS else words

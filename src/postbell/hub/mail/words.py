"""What search matches on. The hub splits text itself, so that both stores find exactly the same messages."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, islice

from postbell.hub.core.operation import Act
from postbell.hub.core.views import attachments_in
from postbell.hub.mail.messages import deliveries_of
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.wire.mail import PRIORITIES

FORMAT = 2
"""Raise it when `index` gives other words for the same mail. The hub then indexes all stored mail again."""

# Scripts written without spaces are matched a character at a time.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ASCII_WORDS = bytes(byte if chr(byte).isalnum() else 32 for byte in range(256))
_ACCENTS = re.compile("[\u0300-\u036f]")
_PLURAL = re.compile(r"s (?<=[^ ]{2}[^ s]s )")
_RUN = re.compile(r"[0-9]+|[^0-9]+")
_PIECE = re.compile(r"[0-9]{2,}|[^0-9 ]{2,}")
_SHORTEST_PREFIX = 3
_MAX_WORD_CHARS = 64
_MAX_INDEX_BYTES = 100_000
"""Of distinct words, per message. Each one costs the writer an insertion into the index."""
_RUNS_PER_LOOK = 5000
_STRETCH = re.compile(r".{1,30000}\S*", re.DOTALL)


def index(act: Act, message: MessageRow, deliveries: Sequence[DeliveryRow] | None = None) -> None:
    """Put a message in the index as it now stands, with its summaries and the names of its files."""
    deliveries = deliveries_of(act, message.seq) if deliveries is None else deliveries
    lists = [message.attachments, *(delivery.attachments for delivery in deliveries)]
    names = [file.name for listed in lists if listed != "[]" for file in attachments_in(listed)]
    texts = [message.subject, *names, *(delivery.summary or "" for delivery in deliveries), message.body]
    envelope = labels(message.sender, (delivery.recipient for delivery in deliveries), message.kind, message.rank)
    words, text = dict.fromkeys(envelope), " ".join(envelope)
    for look in _looks(" ".join(texts)):
        found = _words(look)
        if mixed := [*filter(_is_mixed, filterfalse(str.isalpha, found))]:
            found = [*map(_whole, found), *_words(" ".join(_PIECE.findall(" ".join(mixed))))]
        words |= dict.fromkeys(found)
        if len(text := " ".join(words)) > _MAX_INDEX_BYTES:
            break
    if len(text) * 4 > _MAX_INDEX_BYTES:
        text = text.encode()[:_MAX_INDEX_BYTES].decode(errors="ignore").rstrip()
    act.tx.index(message.seq, text)


def wanted(text: str) -> list[str]:
    """Terms that match these very words."""
    return [*dict.fromkeys(map(_whole, _words(text)))]


def begun(query: str) -> list[str]:
    """Terms that match the words which start as a query's do. Nothing in a query is syntax."""
    terms = []
    for word in _words(query):
        runs = _RUN.findall(word)
        if len(runs) == 2 and min(map(len, runs)) >= _SHORTEST_PREFIX:
            terms += [*_words(runs[0]), f"{runs[1]}*"]
        else:
            # As a prefix, `ticket1` would stand for a ninth of all tickets.
            terms.append(_whole(word) + ("*" if len(word) >= _SHORTEST_PREFIX and len(runs) != 2 else ""))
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


def _looks(text: str) -> Iterable[str]:
    """The text without its repeats, in parts."""
    if len(text) <= _RUNS_PER_LOOK:
        return [" ".join(dict.fromkeys(text.split()))]
    runs = _distinct_runs(text)
    return iter(lambda: " ".join(islice(runs, _RUNS_PER_LOOK)), "")


def _distinct_runs(text: str) -> Iterator[str]:
    """Split a stretch at a time, since the index may be full long before the end."""
    seen: set[str] = set()
    for stretch in _STRETCH.finditer(text):
        fresh = [run for run in dict.fromkeys(stretch[0].split()) if run not in seen]
        seen.update(fresh)
        yield from fresh


def _is_mixed(word: str) -> bool:
    return not (word.isalpha() or word.isdigit())


def _whole(word: str) -> str:
    """Words of letters and digits are countless, so they are filed apart, where no plain prefix has to read them."""
    return f"0w{word}" if _is_mixed(word) else word


def _words(text: str) -> list[str]:
    """In lower case, without accents or a plural's s."""
    if text.isascii():
        spaced = text.lower().encode().translate(_ASCII_WORDS).decode()
    else:
        spaced = " ".join(_WORD.findall(_ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())))
    words = _PLURAL.sub(" ", f"{spaced} ").split()
    return [word[:_MAX_WORD_CHARS] for word in words] if max(map(len, words), default=0) > _MAX_WORD_CHARS else words

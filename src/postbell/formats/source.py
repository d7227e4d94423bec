"""What a reader is given, and what it hands back."""

import re
import unicodedata
from functools import cached_property

from msgspec import Struct, field

from postbell.files import decode_text
from postbell.formats import markdown
from postbell.wire.base import clip, storable

Fields = list[tuple[str, str]]

_DEBRIS = re.compile(r"\x00|\x1b\[[\d;]{0,20}m")


class Source:
    """A file, with the views of it that readers share."""

    def __init__(self, raw: bytes, name: str) -> None:
        self.raw = raw
        self.name = name

    @cached_property
    def text(self) -> str:
        """The same whatever the encoding and line ends. A binary file has none."""
        text = decode_text(self.raw).rstrip("\x00\x1a")
        if text.startswith(("PK\x03\x04", "%PDF-")) or text.count("\x00", 0, 1024) > 8:
            return ""
        # Files joined with `cat` have a BOM in the middle.
        text = text.replace("\ufeff", "").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
        return without_debris(text)

    @cached_property
    def data(self) -> str:
        """The text without the code fence in which a chat model hands over CSV or JSON. Lines keep their numbers."""
        opening, _, rest = self.text.lstrip().partition("\n")
        inside, _, closing = rest.rstrip().rpartition("\n")
        if not opening.startswith("```") or closing != "```" or "\n```" in inside:
            return self.text
        return "\n" * (self.text.count("\n", 0, self.text.index("```")) + 1) + inside

    @cached_property
    def lines(self) -> list[markdown.Line]:
        return markdown.split(self.text)

    def is_named(self, *suffixes: str) -> bool:
        return self.name.lower().endswith(suffixes)


class Draft(Struct):
    """An entry as the file spells it. Readers only find labels and values; `interpret` decides what they mean."""

    line: int
    fields: Fields = field(default_factory=list)
    body: str = ""
    sheet: str | None = None
    problem: str | None = None
    passed_over: bool = False


def stray_text(line: markdown.Line) -> Draft:
    reason = f"The text that starts with {clip(line.text.strip(), 80)!r} belongs to no entry, so it is left out."
    return Draft(line.number, problem=reason, passed_over=True)


def without_debris(text: str) -> str:
    """Exports pad with NUL, and pasted text brings a terminal's colours or a web page's fixed spaces."""
    return storable(_DEBRIS.sub("", text).replace("\xa0", " "))


def composed(text: str) -> str:
    """Accents as one character each. Words too long to be words are spared, since sorting their marks is quadratic."""
    if text.isascii():
        return text
    return " ".join(unicodedata.normalize("NFC", word) if len(word) < 1000 else word for word in text.split(" "))

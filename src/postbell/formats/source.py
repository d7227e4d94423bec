"""What a reader is given, and what it hands back."""

import re
import unicodedata
from functools import cached_property
from pathlib import PurePath
from typing import Any

from msgspec import Struct, field

from postbell.files import decode
from postbell.formats import markdown
from postbell.wire.base import clip, storable

Fields = list[tuple[str, str]]

_DEBRIS = re.compile(r"\x00|\x1b\[[\d;]{0,20}m")
_PLACE_FOR_MAIL = re.compile(
    r"(?<![a-z])(?:(?:in|out|mail)box|messages|message board|mail|hand-?offs?|hand-?overs?|requests|queue)(?![a-z])"
    r"|\w (?:→|->|↔|<->) \w",
    re.IGNORECASE,
)
_OTHER_DOCUMENT = re.compile(
    r"\b(?:how[ -]to|how \w+ works?|guide|tutorial|using|set-?up|setting up|templates?|examples?|protocol|format|spec"
    r"|specification|readme|about|change ?log|release notes|history|migrat\w+|upgrad\w+|status(?!:)|minutes"
    r"|(?:progress|weekly|daily) report)\b",
    re.IGNORECASE,
)


class Source:
    """A file, with the views of it that readers share."""

    def __init__(self, raw: bytes, name: str) -> None:
        self.raw = raw
        self.name = name

    @cached_property
    def text(self) -> str:
        """The same whatever the encoding and line ends. A binary file has none."""
        text = decode(self.raw).text.rstrip("\x00\x1a")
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

    @cached_property
    def title(self) -> str:
        """The heading that it opens with, or else a top-level heading near its start."""
        first = next((line for line in self.lines if line.text and not line.quoted and not line.is_rule), None)
        if first and first.heading:
            level, title = first.heading
            # With a number or a date in it, it is that of the first entry.
            return "" if level > 1 and re.search(r"\d", title) else title[:200]
        return next((line.heading[1][:200] for line in self.lines[:20] if line.heading and line.heading[0] == 1), "")

    @cached_property
    def is_about_something_else(self) -> bool:
        """Whether its title calls it a guide, a template or a record of the past."""
        return _OTHER_DOCUMENT.search(self.title or PurePath(self.name).stem) is not None

    @cached_property
    def is_for_mail(self) -> bool:
        """Whether its title or its name calls it a place for messages. Shapes that reports share count only there."""
        called = f"{self.title} {PurePath(self.name).stem}"
        return _PLACE_FOR_MAIL.search(called) is not None and not self.is_about_something_else

    def is_named(self, *suffixes: str) -> bool:
        return self.name.lower().endswith(suffixes)


class Draft(Struct):
    """An entry as the file spells it. Readers only find labels and values; `interpret` decides what they mean.

    Hubs and bridges store keys, so a reader that learns to see more in an entry must not change its key. `remarks` go
    into the text and not into the key. `plain` is the entry at face value, from which the key is made. `former` is a
    reading under which it may be stored too, but which cannot give the key since it depends on the entries below.
    """

    line: int
    fields: Fields = field(default_factory=list)
    body: str = ""
    sheet: str | None = None
    problem: str | None = None
    passed_over: bool = False
    introduction: bool = False
    notice: bool = False
    remarks: Fields = field(default_factory=list)
    plain: "Draft | None" = None
    former: "Draft | None" = None

    def refine(self) -> None:
        """Call this before changing the fields or the body of an entry that could be read without the change."""
        self.plain = self.plain or Draft(self.line, [*self.fields], self.body)


class Record(dict[str, Any]):
    """An object in JSON or YAML."""

    line: int = 1


def stray_text(line: markdown.Line, *, introduction: bool = False) -> Draft:
    reason = f"The text that starts with {clip(line.text.strip(), 80)!r} belongs to no entry, so it is left out."
    return Draft(line.number, problem=reason, passed_over=True, introduction=introduction)


def without_debris(text: str) -> str:
    """Exports pad with NUL, and pasted text brings a terminal's colours or a web page's fixed spaces."""
    return storable(_DEBRIS.sub("", text).replace("\xa0", " "))


def composed(text: str) -> str:
    """Accents as one character each. Words too long to be words are spared, since sorting their marks is quadratic."""
    if text.isascii():
        return text
    return " ".join(unicodedata.normalize("NFC", word) if len(word) < 1000 else word for word in text.split(" "))

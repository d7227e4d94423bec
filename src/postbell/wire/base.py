"""What every request and answer is built from: limits, checked text, and pages."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Generic, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from postbell.wire.errors import Invalid

MAX_SUBJECT_CHARS = 500
MAX_BODY_BYTES = 1024 * 1024
MAX_ATTACHMENT_BYTES = 25 * 1024 * 1024
MAX_RECIPIENTS = 100
MAX_NOTE_CHARS = 20_000
MAX_PAGE = 1000
MAX_WAIT_SECS = 3600
DAY = 86_400

ALERTS_HEADER = "Postbell-Alerts"
"""In a request, it asks for a line about the alerts that no channel brings to the caller. In the answer, it is that."""

Name = Annotated[str, Meta(min_length=1, max_length=65)]
Id = Annotated[str, Meta(min_length=1, max_length=64)]
Line = Annotated[str, Meta(min_length=1, max_length=MAX_SUBJECT_CHARS)]
Note = Annotated[str, Meta(max_length=MAX_NOTE_CHARS)]
Time = Annotated[datetime, Meta(tz=True)]
Seconds = Annotated[float, Meta(gt=0, le=3650 * DAY)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
ExitCode = Annotated[int, Meta(ge=-(2**31), lt=2**31)]
Limit = Annotated[int, Meta(ge=1, le=MAX_PAGE)]
Cursor = Annotated[str, Meta(max_length=100)]
WaitSeconds = Annotated[float, Meta(ge=0, le=MAX_WAIT_SECS)]
SessionKind = Literal["main", "heartbeat", "job", "bridge", "runner", "monitor"]

T = TypeVar("T")

_UNSTORABLE = "[\x00\ud800-\udfff]"


class Input(Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """A request. It holds only text that every store can keep, and only times that can be shown."""

    def __post_init__(self) -> None:
        for field in self.__struct_fields__:
            value = getattr(self, field)
            if not value:
                continue
            for item in value if type(value) is list else (value,):
                if type(item) is str and not item.isprintable() and re.search(_UNSTORABLE, item):
                    raise Invalid(
                        f"`{field}` holds a NUL character or bytes that are not text. "
                        "Remove them, or send the data as an attachment."
                    )
            if type(value) is datetime and not 1971 <= value.year <= 9000:
                raise Invalid(f"`{field}` is in the year {value.year}. Give a time between 1971 and 9000.")


class Nothing(Input, frozen=True):
    """A request with no arguments."""


class Ref(Input, frozen=True):
    """A request that only names its target."""

    id: Id


class Paging(Input, frozen=True, kw_only=True):
    limit: Limit = 50
    cursor: Cursor | None = None


class Page(Struct, Generic[T]):
    """Some items. `next` is the cursor of the following page, or null after the last."""

    items: list[T]
    next: str | None = None


def storable(text: str) -> str:
    """Text from a process or a file, with what a request may not hold replaced."""
    return re.sub(_UNSTORABLE, "\ufffd", text)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def abridge(text: str, limit: int) -> str:
    """For a reason, which may quote a program's output: that says what went wrong at its end."""
    start = limit // 4
    return text if len(text) <= limit else f"{text[:start]}…{text[start + 1 - limit :]}"


def fenced(text: str, language: str = "") -> str:
    """In a fence longer than any in the text, so that it cannot pass for the hub's words."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def fold_name(name: str) -> str:
    """Member names match without regard to case or a leading @."""
    return name.strip().removeprefix("@").lower()


def parse(kind: type[T], fields: Mapping[str, object], *, strict: bool = True) -> T:
    """Build a request from untrusted fields, checking every limit. Lax parsing reads numbers from text."""
    try:
        return msgspec.convert(fields, kind, strict=strict)
    except msgspec.ValidationError as error:
        raise Invalid(explain(kind, str(error))) from None


_EXPLANATIONS = (
    (r"Expected `str` of length <= (\d+)", r"is longer than \1 characters; shorten it"),
    (r"Expected `(?:str|array)` of length >= 1\b", "is empty; give it a value"),
    (r"Expected `array` of length <= (\d+)", r"has more than \1 entries; send fewer"),
    (r"Expected `datetime` with a timezone.*", "has no time zone; write it like 2027-01-15T09:00:00Z"),
    (r"Invalid RFC3339.*", "is not a time; write it like 2027-01-15T09:00:00Z"),
    (r"Expected (.*), got (.*)", r"must be \1, not \2"),
    (r"Expected `\w+` ([<>]=? .*)", r"must be \1"),
)


def explain(kind: type, complaint: str) -> str:
    """Reword msgspec's complaint so that it names the field and the fix."""
    message, _, path = clip(complaint, 400).partition(" - at `$")
    field = path.rstrip("`").lstrip(".")
    label = f"`{field}`" if field else "The request"
    known = getattr(kind, "__struct_encode_fields__", ())
    if unknown := re.fullmatch(r"Object contains unknown field (.*)", message, re.DOTALL):
        choices = f" Its fields are: {', '.join(known)}." if known and not field else ""
        return f"{label} has an unknown field, {unknown[1]}. Remove it.{choices}"
    if missing := re.fullmatch(r"Object missing required field (.*)", message):
        return f"{label} lacks the field {missing[1]}. Add it."
    if wrong := re.fullmatch(r"Invalid enum value (.*)", message, re.DOTALL):
        return f"{label} cannot be {wrong[1]}.{_choices(kind, field)}"
    for pattern, wording in _EXPLANATIONS:
        if found := re.fullmatch(pattern, message):
            return f"{label} {found.expand(wording)}."
    return f"{label} is not valid: {message}."


def _choices(kind: type, field: str) -> str:
    from msgspec import inspect

    for known in getattr(inspect.type_info(kind), "fields", ()):
        if known.encode_name == field:
            for option in getattr(known.type, "types", (known.type,)):
                if isinstance(option, inspect.LiteralType):
                    return f" Use one of: {', '.join(map(str, option.values))}."
    return ""

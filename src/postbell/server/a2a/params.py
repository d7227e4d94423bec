"""What callers send. As in ProtoJSON, unknown fields are ignored, null is absence, and a name may be in snake_case."""

import base64
import mimetypes
import re
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, field

from postbell.hub.work.delegation import MAX_HISTORY, Delegate
from postbell.wire.base import Count, Cursor, Time, clip, fenced, parse
from postbell.wire.errors import Invalid

T = TypeVar("T")

_STORABLE = r"^[^\x00]*$"
Key = Annotated[str, Meta(min_length=1, max_length=255, pattern=_STORABLE)]
OptionalKey = Annotated[str, Meta(max_length=255, pattern=_STORABLE)]

_STATES = [
    f"TASK_STATE_{name}"
    for name in (
        *("UNSPECIFIED", "SUBMITTED", "WORKING", "COMPLETED", "FAILED"),
        *("CANCELED", "INPUT_REQUIRED", "REJECTED", "AUTH_REQUIRED"),
    )
]
"""In the order of their numbers."""


class _Params(Struct, rename="camel"):
    pass


class Part(_Params):
    text: str | None = None
    raw: str | None = None
    url: str | None = None
    data: Any = UNSET
    filename: str = ""
    media_type: str = ""


class Message(_Params):
    message_id: Key
    role: Literal["ROLE_USER", 1]
    parts: Annotated[list[Part], Meta(min_length=1, max_length=100)]
    task_id: OptionalKey = ""
    context_id: OptionalKey = ""


class Configuration(_Params):
    history_length: Count = MAX_HISTORY
    return_immediately: bool = False
    task_push_notification_config: dict[str, Any] | None = None


class SendMessage(_Params):
    message: Message
    configuration: Configuration = field(default_factory=Configuration)


class OneTask(_Params):
    id: Key
    history_length: Count = MAX_HISTORY


class ListTasks(_Params):
    context_id: OptionalKey = ""
    status: str | int = 0
    page_size: Annotated[int, Meta(ge=1, le=100)] = 50
    page_token: Cursor = ""
    history_length: Count = 0
    status_timestamp_after: Time | None = None
    include_artifacts: bool = False


def read(kind: type[T], given: object) -> T:
    return parse(kind, _normal(given), strict=False)


def state_named(given: str | int) -> str | None:
    """By its name or its number. None is any state."""
    for number, name in enumerate(_STATES):
        if given in (number, name):
            return name if number else None
    raise Invalid(f"`status` cannot be {clip(str(given), 40)!r}. Use: {', '.join(_STATES[1:])}.")


def as_request(to: str, message: Message) -> Delegate:
    """Bytes, and any part that has a file name, become attachments. A URL is passed on as words, never fetched."""
    texts: list[str] = []
    files: list[tuple[str, bytes]] = []
    for number, part in enumerate(message.parts, 1):
        has_data = part.data is not UNSET
        if sum(value is not None for value in (part.text, part.raw, part.url)) + has_data != 1:
            raise Invalid(f"Part {number} must have exactly one of `text`, `raw`, `url` and `data`.")
        text = msgspec.json.encode(part.data).decode() if has_data else part.text or ""
        if part.url is not None:
            texts.append(f"A link to {part.filename or 'a file'}, which the hub has not fetched:\n{fenced(part.url)}")
        elif part.raw is not None:
            name = part.filename or f"part-{number}{mimetypes.guess_extension(part.media_type) or ''}"
            files.append((name, _bytes_in(part.raw, number)))
        elif part.filename:
            files.append((part.filename, text.encode()))
        else:
            texts.append(fenced(text, "json") if has_data else text)
    body = "\n\n".join(texts)
    if not (body.strip() or files):
        raise Invalid("The message is empty. Say in a text part what is wanted.")
    return Delegate(to, message.message_id, body, files, message.task_id or None, message.context_id or None)


def _bytes_in(raw: str, number: int) -> bytes:
    try:
        return base64.b64decode(raw + "=" * (-len(raw) % 4), altchars="-_", validate=True)
    except ValueError:
        raise Invalid(f"The `raw` of part {number} is not base64. Encode the file's bytes.") from None


def _normal(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    fields = {
        re.sub("_([a-z])", lambda found: found[1].upper(), name): item
        for name, item in value.items()
        if item is not None
    }
    for name in fields.keys() & {"message", "configuration"}:
        fields[name] = _normal(fields[name])
    if isinstance(parts := fields.get("parts"), list) and len(parts) <= 100:
        fields["parts"] = [*map(_normal, parts)]
    return fields

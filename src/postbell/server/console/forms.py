"""What a browser sent: the fields of a form or a query, and the files of a form."""

import re
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from urllib.parse import parse_qsl

from litestar.datastructures import UploadFile
from litestar.exceptions import HTTPException

from postbell.server.requests import AnyRequest
from postbell.wire.base import clip, storable
from postbell.wire.errors import Invalid, TooLarge

MAX_FORM_BYTES = 100 * 1024 * 1024
MAX_TEXT_BYTES = 4 * 1024 * 1024


@dataclass
class Fields:
    pairs: list[tuple[str, str]] = field(default_factory=list)
    files: list[tuple[str, bytes]] = field(default_factory=list)

    @classmethod
    def decode(cls, encoded: bytes) -> "Fields":
        try:
            pairs = parse_qsl(encoded.decode(errors="replace"), max_num_fields=2000)
        except ValueError:
            raise _unreadable() from None
        return cls([(name, _clean(value)) for name, value in pairs])

    def text(self, name: str) -> str:
        return next(iter(self.all(name)), "")

    def all(self, name: str) -> list[str]:
        return [value for key, value in self.pairs if key == name]

    def given(self, *names: str) -> dict[str, object]:
        """Those that are not blank, ready for `parse`."""
        return {name: value for name in names if (value := self.text(name).strip())}

    def listed(self, name: str, separators: str = r"[\s,;]") -> list[str]:
        return [part.strip() for value in self.all(name) for part in re.split(separators, value) if part.strip()]

    def moment(self, name: str, zone: tzinfo) -> datetime | None:
        """A date and time as the viewer's clock shows it."""
        if not (text := self.text(name).strip()):
            return None
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise Invalid(f"`{name}` is {clip(text, 40)!r}, which is not a date. Write it like 2027-01-15.") from None
        if not 1971 <= moment.year <= 9000:
            raise Invalid(f"`{name}` is in the year {moment.year}. Give one between 1971 and 9000.")
        return moment if moment.tzinfo else moment.replace(tzinfo=zone)


async def read_form(request: AnyRequest, *, files: bool) -> Fields:
    multipart = files and request.content_type[0] == "multipart/form-data"
    try:
        if (request.content_length or 0) > (MAX_FORM_BYTES if multipart else MAX_TEXT_BYTES):
            raise _too_large()
        return await _read_multipart(request) if multipart else Fields.decode(await request.body())
    except HTTPException as error:
        raise _too_large() if error.status_code == 413 else _unreadable() from None
    except (UnicodeError, LookupError):
        raise _unreadable() from None


async def _read_multipart(request: AnyRequest) -> Fields:
    fields, form = Fields(), await request.form()
    try:
        for name, value in form.multi_items():
            if isinstance(value, UploadFile):
                fields.files.append((value.filename, await value.read()))
            else:
                fields.pairs.append((name, _clean(value)))
    finally:
        await form.close()
    return fields


def _clean(text: str) -> str:
    """Browsers send every line break as CRLF."""
    return storable(text.replace("\r\n", "\n"))


def _too_large() -> TooLarge:
    return TooLarge(
        "That is too much for one form: text may hold 1 MiB, and files 100 MiB in all. Go back and trim it."
    )


def _unreadable() -> Invalid:
    return Invalid("The form could not be read. Go back, reload the page and send it again.")

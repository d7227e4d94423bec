"""Mail that is shown to a run in the answer to its next call."""

import msgspec
from msgspec import Struct

from postbell.wire.mail import Priority

NOT_NOW_HEADER = "Postbell-Keep-New-Mail"
"""Sent by a caller that would not pass the mail on to the model."""
HEADING = "New mail arrived during this run. Take it into account before you go on; `show` with its id gives all of it."


class NewMail(Struct):
    """A long `body` is cut."""

    id: str
    sender: str
    unverified_origin: str | None
    priority: Priority
    reply_to: str | None
    subject: str
    body: str


class _Steered(Struct):
    new_mail: list[NewMail]


def with_new_mail(answer: bytes, mail: list[NewMail]) -> bytes:
    """Every JSON answer is an object with fields. The mail goes first, so that a client need not look for it."""
    return b"%s,%s" % (msgspec.json.encode(_Steered(mail))[:-1], answer[1:]) if mail else answer


def new_mail_in(answer: bytes) -> list[NewMail]:
    return msgspec.json.decode(answer, type=_Steered).new_mail if answer.startswith(b'{"new_mail":') else []

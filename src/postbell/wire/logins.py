"""Signing in to the console."""

from datetime import datetime

from msgspec import Struct


class LoginLink(Struct):
    """Opening `url` signs one browser in, once. It is not a token, and the API does not take it."""

    url: str
    member: str
    expires_at: datetime

"""Refusals. Each has an HTTP status, a stable code, and a detail that names the next step."""

from typing import ClassVar

from msgspec import Struct


class Problem(Struct):
    """An RFC 9457 problem document."""

    title: str
    status: int
    detail: str
    code: str
    type: str = "about:blank"


class PostbellError(Exception):
    status: ClassVar[int] = 500
    title: ClassVar[str] = "Internal Server Error"
    code: str = "internal"

    def __init__(self, detail: str, code: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code

    def problem(self) -> Problem:
        return Problem(title=self.title, status=self.status, detail=self.detail, code=self.code)


class Invalid(PostbellError):
    status, title, code = 400, "Bad Request", "invalid"


class Unauthorized(PostbellError):
    status, title, code = 401, "Unauthorized", "unauthorized"


class Forbidden(PostbellError):
    status, title, code = 403, "Forbidden", "forbidden"


class NotFound(PostbellError):
    status, title, code = 404, "Not Found", "not_found"


class Conflict(PostbellError):
    status, title, code = 409, "Conflict", "conflict"


class TooLarge(PostbellError):
    status, title, code = 413, "Content Too Large", "too_large"


class RateLimited(PostbellError):
    status, title, code = 429, "Too Many Requests", "rate_limited"


class Unavailable(PostbellError):
    """The hub cannot serve this now. The same request may work later."""

    status, title, code = 503, "Service Unavailable", "unavailable"


class Unreachable(Unavailable):
    """No answer came. A write may have been stored: repeat it with the same idempotency key."""

    code = "unreachable"


_BY_STATUS = {
    kind.status: kind
    for kind in (Invalid, Unauthorized, Forbidden, NotFound, Conflict, TooLarge, RateLimited, Unavailable)
}


def error_for(problem: Problem) -> PostbellError:
    return _BY_STATUS.get(problem.status, PostbellError)(problem.detail, problem.code)

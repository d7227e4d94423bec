"""Every failure leaves as an RFC 9457 problem."""

import logging
from typing import Any

import msgspec
from litestar import Request, Response
from litestar.exceptions import HTTPException

from postbell.wire.errors import NotFound, PostbellError, Problem, TooLarge

MEDIA_TYPE = "application/problem+json"

log = logging.getLogger("postbell.server")


def problem_response(request: Request[Any, Any, Any], error: Exception) -> Response[bytes]:
    problem = _problem(request, error)
    headers = dict(getattr(error, "headers", None) or {})
    if problem.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if problem.status in (429, 503):
        headers["Retry-After"] = "1"
    return Response(msgspec.json.encode(problem), status_code=problem.status, media_type=MEDIA_TYPE, headers=headers)


def _problem(request: Request[Any, Any, Any], error: Exception) -> Problem:
    if isinstance(error, PostbellError):
        return error.problem()
    status = status_of(error)
    if status == 404:
        return NotFound("There is no such route. /schema lists them all.", "unknown_route").problem()
    if status == 405:
        detail = f"This route does not take {request.method}. /schema lists what it takes."
        return Problem("Method Not Allowed", 405, detail, "wrong_method")
    if status == 413:
        return too_large().problem()
    if status < 500:
        return Problem("Bad Request", status, "The request could not be read. See /schema for its form.", "invalid")
    return bug(error).problem()


def status_of(error: Exception) -> int:
    """For an error that is not one of Postbell's own."""
    return error.status_code if isinstance(error, HTTPException) else 500


def bug(error: Exception) -> PostbellError:
    if "disconnected" not in str(error):
        log.error("A request failed", exc_info=error)
    return PostbellError(
        "The hub hit a bug. See whether this took effect before trying again. Its log has the details."
    )


def too_large() -> TooLarge:
    return TooLarge("The request is too large: a body may hold 1 MiB and an attachment 25 MiB. Send a path or a link.")

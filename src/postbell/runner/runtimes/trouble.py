"""Why a run failed, if not through its task. Give this a runtime's own errors, never a model's or a tool's words."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from postbell.wire.runs import Trouble

_STATUS = re.compile(r"\b(?:status|http|error|code|answered)\W{1,4}([45]\d\d)\b", re.IGNORECASE)
_OUR_TOOLS = re.compile(r"\bMCP\b")
_NO_CREDIT = (
    r"credit balance|no credit|out of credit|(?:insufficient|not enough|more)[ _](?:credit|balance|quota|funds)"
    r"|billing[ _](?:details|error|hard)|payment required"
)
_WORDS: tuple[tuple[Trouble, str], ...] = (
    # These come first, since the notice of a limit may go on to advertise credits or name the billing page.
    ("limited", r"usage[ _]limit|hit your [\w -]{0,30}limit|daily quota|/rate-limits|resource[ _]exhausted"),
    ("signed_out", _NO_CREDIT),
    (
        "conversation",
        r"(?:prompt|input)[ _](?:is )?too[ _]long|context[ _](?:overflow|length)|exceeds? the context"
        r"|(?:room in|exceeds?) the model.s context|token count .{0,30}exceeds|request[ _]too[ _]large(?! for)",
    ),
    (
        "signed_out",
        r"not (?:logged|signed) in|no_credential|(?:log|sign) in again|authentication[ _](?:failed|error|required)"
        r"|failed to authenticate|\bunauthorized\b|auth method|not hold a key"
        r"|token (?:has |is )?(?:expired|been revoked)"
        r"|(?:invalid|incorrect|missing|no)[ _](?:x-)?api[ _-]key|api[ _]key[ _](?:is )?(?:expired|not valid|missing)",
    ),
)
# Any error may use these words, so a status that says otherwise overrules them.
_LOOSE_WORDS: tuple[tuple[Trouble, str], ...] = (
    ("limited", r"rate[ _-]?limit|too many requests|\bquota\b"),
    (
        "outage",
        r"overloaded|high demand|at capacity|(?:service|temporarily) unavailable|bad gateway|internal server error"
        r"|connection (?:error|refused|reset|failed)|(?:unable to|cannot) connect|cannot be reached|fetch failed"
        r"|no model answered|did not answer in|stream disconnected"
        r"|error sending request|request timed out|\bE(?:CONN\w+|NOTFOUND|TIMEDOUT|AI_AGAIN)\b",
    ),
)
_STATUSES: dict[int, Trouble] = {
    **dict.fromkeys((401, 402, 403), "signed_out"),
    408: "outage",
    413: "conversation",
    429: "limited",
}
_WAIT = re.compile(r"(?:try again|retry|resets?) (?:in|after) ((?:\d{1,9}(?:\.\d+)? ?[a-z]+,? ?){1,4})", re.IGNORECASE)
_UNITS = {"ms": 0.001, "mil": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hou": 3600, "day": 86_400}
_CLOCK = re.compile(
    r"try again at (?:([a-z]{3})[a-z]* (\d\d?)(?:st|nd|rd|th)?, (\d{4}),? )?(\d\d?:\d\d)\s?([ap]m)", re.IGNORECASE
)


def classify(error: str, status: int | None = None) -> Trouble | None:
    """`status` is the provider's HTTP status. None means that nothing clears the task of blame."""
    if _OUR_TOOLS.search(error):  # The hub's own answers say nothing about the provider.
        return None
    if status is None and (found := _STATUS.search(error)):
        status = int(found[1])
    if status is not None and status >= 500:
        return "outage"
    return _first(_WORDS, error) or (_first(_LOOSE_WORDS, error) if status is None else _STATUSES.get(status))


def is_about_credit(error: str) -> bool:
    return bool(re.search(rf"{_NO_CREDIT}|\b402\b", error, re.IGNORECASE))


def stated_reset(error: str, now: datetime) -> datetime | None:
    """A time of day is the runner's, since the CLI that printed it runs on the same machine."""
    with suppress(ValueError, OverflowError, KeyError):
        if found := _CLOCK.search(error):
            month, day, year, clock, half = found.groups()
            face = datetime.strptime(f"{clock}{half}", "%I:%M%p").time()  # noqa: DTZ007
            if month:
                date = datetime.strptime(f"{year} {month} {day}", "%Y %b %d")  # noqa: DTZ007
                return datetime.combine(date, face).astimezone(UTC)
            today = now.astimezone().date()
            times = (datetime.combine(today + timedelta(days), face).astimezone(UTC) for days in (-1, 0, 1, 2))
            # Seconds are not printed, so a time that has only just passed is today's, not tomorrow's.
            return next(moment for moment in times if moment > now - timedelta(minutes=2))
        if found := _WAIT.search(error):
            parts = re.findall(r"([\d.]+) ?([a-z]{1,3})", found[1].lower())
            return now + timedelta(seconds=sum(float(count) * _UNITS[unit] for count, unit in parts))
    return None


def _first(table: tuple[tuple[Trouble, str], ...], error: str) -> Trouble | None:
    return next((trouble for trouble, words in table if re.search(words, error, re.IGNORECASE)), None)

"""When things recur: cron as cron means it, and hours of the day, in a named time zone."""

import functools
import re
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Any, Self
from zoneinfo import ZoneInfo, available_timezones

from apscheduler.triggers.cron import CronTrigger

from postbell.wire.errors import Invalid

_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LONGEST_MONTH = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_NTH = {"#1": "1st", "#2": "2nd", "#3": "3rd", "#4": "4th", "#5": "5th", "l": "last"}


@functools.lru_cache(maxsize=256)
def zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        for known in available_timezones():
            if known.lower() == name.lower():
                return ZoneInfo(known)
        raise Invalid(f"{name!r} is not a time zone. Use a name such as UTC or Europe/Paris.") from None


@dataclass(frozen=True)
class Hours:
    """A span of each day, which may cross midnight."""

    start: time
    end: time
    zone: ZoneInfo

    @classmethod
    def parse(cls, text: str, timezone: str) -> Self:
        found = re.fullmatch(r"\s*(\d\d?)(?::([0-5]\d))?\s*[-–]\s*(\d\d?)(?::([0-5]\d))?\s*", text)
        if not found or max(int(found[1]), int(found[3])) > 24:
            raise Invalid(f'{text!r} is not a span of hours. Write it like "08:00-22:00".')
        start, end = (time(int(found[n]) % 24, int(found[n + 1] or 0)) for n in (1, 3))
        return cls(start, end, zone(timezone))

    def holds(self, moment: float) -> bool:
        clock = datetime.fromtimestamp(moment, self.zone).time()
        return self.start <= clock < self.end if self.start < self.end else not self.end <= clock < self.start

    def next_start(self, moment: float) -> float:
        return self._next(self.start, moment)

    def next_end(self, moment: float) -> float:
        return self._next(self.end, moment)

    def _next(self, clock: time, moment: float) -> float:
        today = datetime.fromtimestamp(moment, self.zone).date()
        times = (datetime.combine(today + timedelta(days), clock, self.zone).timestamp() for days in range(3))
        return next(when for when in times if when > moment)


def next_cron(expression: str, timezone: str, after: float) -> float:
    """The first time after `after` that the expression names.

    Triggers see only the clock's face, as if it were UTC: given a zone, they skip the midnight after a short day.
    """
    (triggers, hourly), place = _triggers(expression), zone(timezone)

    def next_face(face: datetime) -> datetime:
        start = face.replace(tzinfo=UTC, microsecond=0, fold=0) + timedelta(seconds=1)
        found: datetime = min(trigger.get_next_fire_time(None, start) for trigger in triggers)
        return found

    # When the clocks go back, a time of day comes round twice. Cron runs it once, unless it runs every hour.
    face = next_face(datetime.fromtimestamp(after, place))
    while (moment := face.replace(tzinfo=place).timestamp()) <= after:
        face = next_face(face)
    if hourly:
        offset = datetime.fromtimestamp(after + 3600, place).utcoffset() or timedelta()
        again = next_face(datetime.fromtimestamp(after, UTC) + offset) - offset
        if again.astimezone(place).utcoffset() == offset:
            return min(moment, again.timestamp())
    return moment


def daily(clock: str) -> str:
    """The cron line for a time of day."""
    if not (found := re.fullmatch(r"\s*([01]?\d|2[0-3])(?::([0-5]\d))?\s*", clock)):
        raise Invalid(f'{clock!r} is not a time of day. Write it like "07:30".')
    return f"{found[2] or 0} {found[1]} * * *"


def is_hourly(expression: str) -> bool:
    return _triggers(expression)[1]


@functools.lru_cache(maxsize=1024)
def _triggers(expression: str) -> tuple[list[Any], bool]:
    """APScheduler's own crontab reader counts Monday as 0, and wants both day fields to match. Cron does neither."""
    fields = _MACROS.get(expression.strip().lower(), expression).lower().split()
    try:
        if len(fields) != 5:
            raise ValueError(f"it has {len(fields)} fields, not 5")
        minutes, hours = _values(fields[0], 0, 59), _values(fields[1], 0, 23)
        months = _values(fields[3], 1, 12, _MONTHS)
        by_date, by_weekday = (
            _dates(fields[2], max(_LONGEST_MONTH[month - 1] for month in months)),
            _weekdays(fields[4]),
        )
        if not (fields[2].startswith("*") or fields[4].startswith("*")):
            choices = [*by_date, *by_weekday]
        elif fields[2] != "*" and any("day" in choice for choice in by_weekday):
            raise ValueError("a weekday with # or L needs * as its day")
        elif not (choices := [date | weekday for date in by_date for weekday in by_weekday]):
            raise ValueError("that day never comes")
    except ValueError as error:
        raise Invalid(
            f"{expression!r} is not a cron schedule: {error}. Write minute, hour, day, month and weekday, "
            'like "0 9 * * mon-fri". The day L is the last of a month, and the weekday mon#1 is its first Monday.'
        ) from None
    shared = {"minute": _joined(minutes), "hour": _joined(hours), "month": _joined(months), "timezone": UTC}
    return [CronTrigger(**shared, **choice) for choice in choices], fields[1].startswith("*")


def _dates(field: str, longest: int) -> list[dict[str, str]]:
    parts = field.split(",")
    days = {day for part in parts if part != "l" for day in _values(part, 1, 31) if day <= longest}
    return [{"day": day} for day in (_joined(days), "last" * ("l" in parts)) if day]


def _weekdays(field: str) -> list[dict[str, str]]:
    """`mon#1` is a month's first Monday, and `friL` its last Friday."""
    choices = []
    for part in field.split(","):
        nth = next((ending for ending in _NTH if part.endswith(ending)), "")
        days = sorted({_DAYS[day % 7] for day in _values(part.removesuffix(nth), 0, 7, _DAYS)})
        choices += [{"day": f"{_NTH[nth]} {day}"} for day in days] if nth else [{"day_of_week": ",".join(days)}]
    return choices


def _values(field: str, lowest: int, highest: int, names: tuple[str, ...] = ()) -> set[int]:
    def number(text: str) -> int:
        value = names.index(text) + lowest if text in names else int(text) if text.isdecimal() else -1
        if not lowest <= value <= highest:
            raise ValueError(f"{text!r} is not from {lowest} to {highest}")
        return value

    values: set[int] = set()
    for part in field.split(","):
        span, slash, step = part.partition("/")
        first, dash, last = span.partition("-")
        start = lowest if span == "*" else number(first)
        end = number(last) if dash else highest if span == "*" or slash else start
        if names is _DAYS and end == 0 < start:
            end = 7
        if end < start or (slash and not (step.isdecimal() and int(step))):
            raise ValueError(f"{part!r} is not a rising range with a step above 0")
        values.update(range(start, end + 1, int(step) if slash else 1))
    return values


def _joined(values: set[int]) -> str:
    return ",".join(map(str, sorted(values)))

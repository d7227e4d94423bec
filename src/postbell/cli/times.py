"""Times as people write and read them."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "week", "weeks"), 604_800),
}
_NUMBER = r"\d{1,9}(?:\.\d+)?"
_NEAR_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def span(seconds: float) -> str:
    """45s, 12m, 3h, 2d."""
    for unit, size, below in (("s", 1, 60), ("m", 60, 60), ("h", 3600, 48)):
        if (count := round(abs(seconds) / size)) < below:
            return f"{count}{unit}"
    return f"{round(abs(seconds) / 86_400)}d"


def relative(moment: datetime | None, now: datetime | None = None) -> str:
    """`3m ago` or `in 2h`; empty for None."""
    if moment is None:
        return ""
    ahead = (moment - (now or datetime.now(UTC))).total_seconds()
    if abs(ahead) < 1:
        return "now"
    return f"in {span(ahead)}" if ahead > 0 else f"{span(ahead)} ago"


def stamp(moment: datetime | None) -> str:
    """The local time, then how far off it is; empty for None."""
    return "" if moment is None else f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z} ({relative(moment)})"


def read_duration(text: str) -> float | None:
    """The seconds in `90s`, `1h30m` or `2 days`."""
    text = text.strip().lower()
    if not re.fullmatch(rf"(?:{_NUMBER} *[a-z]+ *)+", text):
        return None
    parts = re.findall(rf"({_NUMBER}) *([a-z]+)", text)
    if any(unit not in _UNITS for _, unit in parts):
        return None
    return sum(float(count) * _UNITS[unit] for count, unit in parts)


def read_time(text: str, now: datetime, *, past: bool = False, end_of_day: bool = False) -> datetime | None:
    """A distance, a day, a time of day, a day and a time, or RFC 3339. Without an offset it is local time.

    `past` turns `2h`, `monday` and `9:00` backwards. `end_of_day` makes a day alone mean its last second.
    """
    text = " ".join(text.lower().split())
    if text == "now":
        return now
    with suppress(ValueError, OverflowError, OSError):
        if (seconds := read_duration(text.removeprefix("in ").removeprefix("+").removesuffix(" ago"))) is not None:
            backwards = text.endswith(" ago") or (past and not text.startswith(("in ", "+")))
            return now + timedelta(seconds=-seconds if backwards else seconds)
        today = now.astimezone().date()
        if clock := _read_clock(text):
            moment = datetime.combine(today, clock)
            if (moment.astimezone() <= now) != past:
                moment += timedelta(days=-1 if past else 1)
            return moment.astimezone(UTC)
        first, _, rest = text.partition(" ")
        day = _read_day(first, today, past)
        if day and not rest:
            return datetime.combine(day, time(23, 59, 59) if end_of_day else time()).astimezone(UTC)
        if day and (clock := _read_clock(rest.removeprefix("at "))):
            return datetime.combine(day, clock).astimezone(UTC)
        return datetime.fromisoformat(text.upper()).astimezone(UTC)
    return None


def _read_day(word: str, today: date, past: bool) -> date | None:
    if word in _NEAR_DAYS:
        return today + timedelta(days=_NEAR_DAYS[word])
    for index, name in enumerate(_WEEKDAYS):
        if word in (name, name[:3]):
            days = -((today.weekday() - index) % 7) if past else (index - today.weekday()) % 7 or 7
            return today + timedelta(days=days)
    if found := re.fullmatch(r"(\d{4})[-/](\d\d?)[-/](\d\d?)", word):
        return date(int(found[1]), int(found[2]), int(found[3]))
    return None


def _read_clock(text: str) -> time | None:
    found = re.fullmatch(r"(\d\d?)(?::(\d\d))?(?::(\d\d))? ?(am|pm)?", text)
    if not found or not (found[2] or found[4]) or (found[4] and not 1 <= int(found[1]) <= 12):
        return None
    hour = int(found[1]) % 12 + (12 if found[4] == "pm" else 0) if found[4] else int(found[1])
    return time(hour, int(found[2] or 0), int(found[3] or 0))


def duration(text: str) -> float:
    """An option's value in seconds. A bare number is seconds already."""
    seconds = float(text) if re.fullmatch(_NUMBER, text.strip()) else read_duration(text)
    if seconds is None:
        raise ValueError(f"{text!r} is not a duration. Write it like 90s, 15m, 1h30m or 2d.")
    return seconds


def when(*, past: bool = False, end_of_day: bool = False) -> Callable[[str], datetime]:
    """Reads an option's value as a time in UTC."""

    def time(text: str) -> datetime:
        if found := read_time(text, datetime.now(UTC), past=past, end_of_day=end_of_day):
            return found
        examples = "2h, 17:00, friday, 'tomorrow 9am', 2027-01-15 or 2027-01-15T09:00:00Z"
        raise ValueError(f"{text!r} is not a time. Write it like {examples}.")

    return time

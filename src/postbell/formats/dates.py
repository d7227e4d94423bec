"""Dates as people and spreadsheets spell them. Day and month are never guessed."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta, timezone

from postbell.formats.entry import DateOrder

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:length]: n for n, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, len(name))}
_LONGEST = 80
_END_OF_DAY = time(23, 59, 59)
_SPREADSHEET_EPOCH = date(1899, 12, 30)

_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* ")
_CLOCK = re.compile(
    r"(?:t|,? (?:at )?)(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?|(?= ?[ap]m))"
    r" ?(?P<half>[ap]m)? ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: \(\w+\))?$"
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/. 年] ?(\d\d?)[-/. 月] ?(\d\d?)[.日]?|(\d{4})(\d\d)(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)[-/. ] ?(\d\d?)[-/. ] ?(\d{4}|\d\d)(?!\d)")


class Ambiguous(ValueError):
    """The date could be day-first or month-first."""


def order_shown_by(values: Iterable[str]) -> DateOrder | None:
    """The order that a file's dates prove, as 25/03/2027 does, unless they contradict each other."""
    shown: set[DateOrder] = set()
    for value in values:
        if found := _YEAR_LAST.match(_tidy(value[:_LONGEST])):
            first, second = int(found[1]), int(found[2])
            if second <= 12 < first <= 31:
                shown.add("day-first")
            elif first <= 12 < second <= 31:
                shown.add("month-first")
    return shown.pop() if len(shown) == 1 else None


def parse(value: str, order: DateOrder | None) -> datetime:
    """A day alone means its end. The result is naive unless the value names a zone. Raises ValueError."""
    if len(value) > _LONGEST:
        raise ValueError(value)
    text = _tidy(value)
    if unix := re.fullmatch(r"(\d{10})(?:\d{3}|\.\d+)?", text):
        return datetime.fromtimestamp(int(unix[1]), UTC)
    if serial := re.fullmatch(r"([3-6]\d{4})([.,]\d+)?", text):
        day = _SPREADSHEET_EPOCH + timedelta(int(serial[1]))
        seconds = round(float((serial[2] or "0").replace(",", ".")) * 86_400) or 86_399
        return datetime.combine(day, time()) + timedelta(seconds=seconds)
    clock = _CLOCK.search(text)
    day = _day(text[: clock.start()] if clock else text, order)
    if not 1972 <= day.year < 9000:
        raise ValueError(value)
    at = _time(clock) if clock else time()
    # Spreadsheets write a bare day as its midnight.
    return datetime.combine(day, _END_OF_DAY if at.tzinfo is None and at == time() else at)


def is_date(value: str) -> bool:
    try:
        parse(value, None)
    except ValueError as error:
        return isinstance(error, Ambiguous)
    return True


def spell(moment: datetime) -> str:
    if moment.tzinfo is None and moment.time() == _END_OF_DAY:
        return moment.date().isoformat()
    return (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat(" ", "seconds")


def _tidy(value: str) -> str:
    return _WEEKDAY.sub("", " ".join(value.lower().strip(" '*`").replace("–", "-").split()))


def _day(text: str, order: DateOrder | None) -> date:
    if found := _YEAR_FIRST.fullmatch(text):
        return date(*(int(part) for part in found.groups() if part))
    if found := _YEAR_LAST.fullmatch(text):
        first, second = int(found[1]), int(found[2])
        if order is None and first != second and 0 < first <= 12 and 0 < second <= 12:
            raise Ambiguous(text)
        day_first = order == "day-first" if order else first > 12
        return date(_year(found[3]), *((second, first) if day_first else (first, second)))
    text = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|\bof\b", " ", text)
    numbers, words = re.findall(r"\d+", text), re.findall(r"[^\W\d]+", text)
    if len(numbers) != 2 or len(words) != 1 or words[0] not in _MONTH_NUMBERS:
        raise ValueError(text)
    day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
    if len(day) > 2 or len(year) not in (2, 4):
        raise ValueError(text)
    return date(_year(year), _MONTH_NUMBERS[words[0]], int(day))


def _year(digits: str) -> int:
    return int(digits) + (2000 if len(digits) == 2 else 0)


def _time(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        hour = hour % 12 + (12 if clock["half"] == "pm" else 0)
    zone = UTC if clock["utc"] else None
    if clock["sign"]:
        offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
        zone = timezone(-offset if clock["sign"] == "-" else offset)
    return time(hour, int(clock["minute"] or 0), int(clock["second"] or 0), tzinfo=zone)

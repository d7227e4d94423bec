"""The geometry of the small bar charts. A template draws them as SVG."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from postbell.hub.overview.agent_pages import Day
from postbell.server.console.times import brief

HEIGHT = 56

_LEAST_HEIGHT = 2


@dataclass(frozen=True)
class Bar:
    """A day with no figure has no height."""

    day: str
    figure: str
    height: float


@dataclass(frozen=True)
class Chart:
    title: str
    bars: list[Bar]
    highest: str | None


def charts(days: Sequence[Day]) -> list[Chart]:
    return [
        _chart("Median time to claim", days, [day.to_claim for day in days], brief),
        _chart("Median time to done", days, [day.to_done for day in days], brief),
        _chart("Cost per day", days, [day.cost_usd for day in days], dollars),
    ]


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def _chart(title: str, days: Sequence[Day], values: Sequence[float | None], word: Callable[[float], str]) -> Chart:
    highest = max((value for value in values if value is not None), default=None)
    bars = []
    for day, value in zip(days, values, strict=True):
        height = 0 if value is None else max(HEIGHT * value / (highest or 1), _LEAST_HEIGHT)
        bars.append(Bar(f"{day.date.day} {day.date:%b}", "none" if value is None else word(value), height))
    return Chart(title, bars, None if highest is None else word(highest))

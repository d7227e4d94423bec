"""Times and lengths of time, as the viewer would say them."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from markupsafe import Markup

from postbell.hub.core.cadence import zone

_UNITS = ((2 * 86_400, 86_400, "d"), (3600, 3600, "h"), (60, 60, "min"))


def viewer_zone(reported: str, hubs: str) -> ZoneInfo:
    """The zone that the browser reported. Until it has, the hub's."""
    try:
        return ZoneInfo(reported)
    except (KeyError, ValueError, OSError):
        return zone(hubs)


def brief(seconds: float) -> str:
    """One unit: 0.4 s, 12 s, 5 min, 1.5 h, 3 d."""
    for least, size, unit in _UNITS:
        if seconds >= least:
            return f"{round(seconds / size, 1 if unit == 'h' and seconds < 36_000 else 0):g} {unit}"
    return f"{round(max(seconds, 0), 2 if seconds < 1 else 1 if seconds < 10 else 0):g} s"


@dataclass(frozen=True)
class Clock:
    now: datetime
    zone: ZoneInfo

    def relative(self, moment: datetime) -> Markup:
        seconds = (self.now - moment).total_seconds()
        if seconds <= -1:
            return self._tag(moment, f"in {brief(round(-seconds))}")
        return self._tag(moment, "just now" if seconds < 10 else f"{brief(seconds)} ago")

    def age(self, moment: datetime) -> Markup:
        return self._tag(moment, brief(round((self.now - moment).total_seconds())))

    def exact(self, moment: datetime, *, seconds: bool = False) -> Markup:
        local, today = moment.astimezone(self.zone), self.now.astimezone(self.zone)
        year = "" if local.year == today.year else f" {local.year}"
        return self._tag(moment, f"{local.day} {local:%b}{year}, {local:{'%H:%M:%S' if seconds else '%H:%M'}}")

    def _tag(self, moment: datetime, text: str) -> Markup:
        local = moment.astimezone(self.zone).isoformat(timespec="seconds")
        # Nothing here comes from a user, so there is nothing to escape.
        return Markup(f'<time datetime="{local}" title="{local[:10]} {local[11:19]} (UTC{local[19:]})">{text}</time>')

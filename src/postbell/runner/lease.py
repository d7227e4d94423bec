"""How long a run may go on without word from the hub."""

import sys
import time
from collections.abc import Callable

_GAP_SECS = 2.0


def elapsed() -> float:
    """Seconds on a clock that nobody sets, and that keeps counting while the machine sleeps."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.clock_gettime(time.CLOCK_MONOTONIC)


class Lease:
    def __init__(self, secs: float, clock: Callable[[], float] = elapsed) -> None:
        self.secs = secs
        self._clock = clock
        self._renewed = self._checked = clock()
        self._spared_until: float | None = None

    @property
    def interval(self) -> float:
        """Several renewals fit in a lease, and they are frequent enough to carry live output."""
        return min(self.secs / 4, 2.0)

    def renew(self, asked_at: float) -> None:
        """Counted from the asking, since the hub's count starts no earlier."""
        self._renewed = max(self._renewed, asked_at)
        self._spared_until = None

    def expired(self) -> bool:
        """Call this often: a long gap between calls is taken for a sleep."""
        now = self._clock()
        if now - self._checked > _GAP_SECS and self._spared_until is None:
            # A hub on this machine slept too and still counts the run as alive, so it is asked before giving up.
            self._spared_until = now + 2 * self.interval
        self._checked = now
        return now > max(self._renewed + self.secs, self._spared_until or 0)

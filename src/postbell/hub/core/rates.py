"""The write rate limit: a token bucket per session, on this hub."""

import time

_BURST_SECS = 10
_MAX_BUCKETS = 50_000


class Rates:
    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._full_at: dict[str | None, float] = {}

    def allow(self, session: str | None) -> bool:
        if not self._per_second:
            return True
        now = time.monotonic()
        full_at = max(self._full_at.get(session, now), now) + 1 / self._per_second
        if full_at - now > max(_BURST_SECS, 1 / self._per_second) + 1e-6:
            return False
        if len(self._full_at) > _MAX_BUCKETS:
            self._full_at = {name: moment for name, moment in self._full_at.items() if moment > now}
        self._full_at[session] = full_at
        return True

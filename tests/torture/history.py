"""All that the checker may know: the calls that clients made, and what the API showed when it was over."""

import json
import math
from dataclasses import asdict, dataclass, field
from datetime import datetime

OK, REFUSED, UNKNOWN = "ok", "refused", "unknown"

OBSERVATIONS = ("workspace", "alive", "pry")
"""Not requests, but what a run found on its machine. They are written down like calls."""


@dataclass(frozen=True)
class Who:
    """A session, as its holder was told of it."""

    session: str | None
    member: str
    kind: str
    run: str | None = None
    token: str = field(default="", repr=False)


@dataclass(slots=True)
class Call:
    """One request with all its tries. `mark` is unique: it is the idempotency key, and any text that is stored.

    OK took effect once, between `began` and `ended`. REFUSED never does. UNKNOWN may, once, at any time after
    `began`, since a frozen hub can still hold it: so its `ended` is infinite.
    """

    mark: str
    who: Who
    verb: str
    target: str | None = None
    body: dict | None = None
    began: float = 0.0
    ended: float = math.inf
    outcome: str = UNKNOWN
    answer: dict | None = None
    tries: int = 1
    error: str | None = None
    partway: bool = False
    """Its refusal said that some of its list was done, so it counts as UNKNOWN."""

    @property
    def messages(self):
        return self.body["ids"] if self.verb == "done_notes" else [self.target]

    def to_line(self):
        fields = asdict(self)
        del fields["who"]["token"]
        return json.dumps(fields) + "\n"

    @classmethod
    def from_line(cls, line):
        fields = json.loads(line)
        return cls(**fields | {"who": Who(**fields["who"])})


@dataclass
class Reading:
    """The API's lists, as an admin read them from `at` on.

    `open_mail` and `alerts` are read together, since the rest takes long and deadlines go on passing.
    `files` has each attachment's SHA-256, or None if it is gone. `remains` is every other answer that could still hold
    erased text: the erased messages, what a search for their words finds, and the alerts that have ended.
    """

    at: float = 0.0
    mail: list = field(default_factory=list)
    open_mail: list = field(default_factory=list)
    alerts: list = field(default_factory=list)
    events: list = field(default_factory=list)
    sessions: list = field(default_factory=list)
    runs: list = field(default_factory=list)
    members: list = field(default_factory=list)
    remains: list = field(default_factory=list)
    files: dict = field(default_factory=dict)
    verification: dict = field(default_factory=lambda: {"ok": True, "flaws": []})


def moment(text):
    """A time from the API in seconds. What has not happened is infinitely far off."""
    return math.inf if text is None else datetime.fromisoformat(text).timestamp()


def read_journal(path):
    """A run writes each call down before and after making it, so one that was killed leaves it UNKNOWN."""
    lines = [line for line in path.read_text().splitlines(keepends=True) if line.endswith("\n")]
    return [*{call.mark: call for call in map(Call.from_line, lines)}.values()]

"""The digest: what a team did while nobody watched, and what it now waits for."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from postbell.wire.base import Input, Time, clip

Stoppage = Literal["failed", "cancelled", "refused", "set_aside", "question", "check", "person", "late"]

STOPPAGES: dict[Stoppage, str] = {
    "failed": "failed",
    "cancelled": "was cancelled",
    "refused": "was refused",
    "set_aside": "is set aside",
    "question": "waits for an answer",
    "check": "cannot be checked",
    "person": "waits for a person",
    "late": "is late",
}


class DigestQuery(Input, frozen=True):
    """By default the last 24 hours, and at most the last 31 days."""

    since: Time | None = None


class Ended(Struct):
    """A task as `member` left it. `text` is its summary, or why it failed, without its middle if it is long.

    `landed` is the commit that a checker moved the branch to.
    """

    id: str
    subject: str
    member: str
    at: datetime
    text: str
    landed: str | None = None


class Holdup(Struct):
    """`id` is a task or job that will not move by itself, and `holds` has the subject of each task behind it, by id.

    `subject`, `member` and `reason` are null if the caller may not read it.
    """

    id: str
    why: Stoppage
    subject: str | None
    member: str | None
    reason: str | None
    holds: dict[str, str]


class Need(Struct):
    """Something that waits for the caller. `id` is a message's or an alert's, or a paused agent's name."""

    id: str
    why: str
    subject: str
    text: str


class GoalProgress(Struct):
    """`finished` counts the parts that are done or waived. `cost_usd` is what the goal's tree cost in the period."""

    id: str
    subject: str
    parts: int
    finished: int
    cost_usd: float


class Digest(Struct):
    """`done`, `failed` and the costs cover the time from `since`. `held` and `needs` are how things stand now.

    `cut` says that there was more than a list may hold.
    """

    since: datetime
    until: datetime
    done: list[Ended]
    failed: list[Ended]
    held: list[Holdup]
    needs: list[Need]
    goals: list[GoalProgress]
    cost_usd: float
    cost_by_agent: dict[str, float]
    cut: bool = False

    @property
    def headline(self) -> str:
        """Counts only, so it quotes nobody's mail."""
        landed = sum(task.landed is not None for task in self.done)
        counts = [
            f"{len(self.done):,} done" + (f" ({landed:,} landed)" if landed else ""),
            f"{len(self.failed):,} failed",
            f"{len({task for holdup in self.held for task in holdup.holds}):,} held",
            f"{len(self.needs):,} for you",
        ]
        return "At least " * self.cut + ", ".join(counts) + (f"; ${self.cost_usd:,.2f}" if self.cost_usd else "")


def in_words(digest: Digest, most: int) -> dict[str, list[str]]:
    """Lines under their headings, the most pressing first, and `most` of each sort."""

    def some(lines: list[str]) -> list[str]:
        return lines[:most] + [f"and {len(lines) - most:,} more"] * (len(lines) > most)

    def ended(task: Ended) -> str:
        where = f", as {task.landed[:10]}" if task.landed else ""
        return _line(task.id, task.subject, f" ({task.member}{where})", task.text)

    held = []
    for holdup in digest.held[:most]:
        held.append(_line(holdup.id, holdup.subject, f" {STOPPAGES[holdup.why]}", holdup.reason))
        held += [f"  {line}" for line in some([f"holds {_line(*task)}" for task in holdup.holds.items()])]
    sections = {
        "Needs you": some([_line(n.id, n.subject, f" ({n.why.replace('_', ' ')})", n.text) for n in digest.needs]),
        "Held": held + [f"and {len(digest.held) - most:,} more"] * (len(digest.held) > most),
        "Failed": some([*map(ended, digest.failed)]),
        "Goals": some(
            [
                _line(goal.id, goal.subject, "", f"{goal.finished} of {goal.parts} parts, ${goal.cost_usd:,.2f}")
                for goal in digest.goals
            ]
        ),
        "Cost by agent": some([f"{name}  ${cost:,.2f}" for name, cost in digest.cost_by_agent.items()]),
        "Landed": some([ended(task) for task in digest.done if task.landed]),
        "Done": some([ended(task) for task in digest.done if not task.landed]),
    }
    return {heading: lines for heading, lines in sections.items() if lines}


def _line(id: str, subject: str | None, remark: str = "", text: str | None = None) -> str:
    said = " ".join((text or "").split())
    return f"{id}  " + (" ".join(clip(subject or "", 120).split()) + remark).strip() + (f": {said}" if said else "")

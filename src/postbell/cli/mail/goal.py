"""A goal's tree, as `show` prints and follows it."""

import time

from postbell.cli.output import one_line, print_json, say, table, wants_json
from postbell.client import Client
from postbell.wire.mail import OPEN_STATES
from postbell.wire.plans import Goal, Part

_WATCH_GAP_SECS = 1


def print_tree(goal: Goal) -> None:
    say(f"\n{_tally(goal)}", bold=True)
    rows = [
        (
            *("  " * (part.depth - 1) + part.id, part.standing, ", ".join(part.to)),
            *(f"${part.cost_usd:.2f}" if part.cost_usd else None, part.subject, _cause(part)),
        )
        for part in goal.parts
    ]
    table(("id", "state", "with", "cost", "subject", "why"), rows)
    if goal.cut:
        say("It has more parts than these. Show one of them to see its own.")


def follow(client: Client, goal: Goal) -> None:
    """Print each change from `goal` on, until it is closed or only its closing is left, and that to the caller."""
    me = client.whoami().member
    while goal.goal.state in OPEN_STATES and not (me in goal.goal.to and _has_only_finished_parts(goal)):
        time.sleep(_WATCH_GAP_SECS)
        before = {part.id: (part.standing, part.to) for part in (*goal.parts, goal.goal)}
        goal = client.goal(goal.goal.id)
        moved = [part for part in (*goal.parts, goal.goal) if before.get(part.id) != (part.standing, part.to)]
        if moved and wants_json():
            print_json(goal)
        for part in () if wants_json() else moved:
            line = f"{part.id}  {part.standing:9}  {', '.join(part.to)}  {part.subject}"
            say(one_line(time.strftime("%H:%M:%S  ") + ": ".join(filter(None, (line, _cause(part))))))
    if goal.parts and not wants_json():
        say(_tally(goal), bold=True)


def _has_only_finished_parts(goal: Goal) -> bool:
    return {part.standing for part in goal.parts if part.depth == 1} - {"waived"} <= {"done"} and bool(goal.parts)


def _tally(goal: Goal) -> str:
    counts = ", ".join(f"{count} {standing}" for standing, count in goal.tally.items())
    return f"Parts: {counts}" + (f"; ${goal.cost_usd:.2f} in all" if goal.cost_usd else "")


def _cause(part: Part) -> str | None:
    return part.reason if part.state in ("blocked", "failed", "cancelled") else None

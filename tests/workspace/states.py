"""Resumes built by hand, for what needs no hub."""

from datetime import UTC, datetime

from postbell.wire.resume import RESUME_ITEMS, Resume, RunningJob, Totals, Work

NOON = datetime(2027, 1, 15, 12, tzinfo=UTC)


def work(id, state="pending", subject="Check the figures", **fields):
    usual = {"sender": "harvey", "to": "li", "kind": "task", "priority": "normal", "due": NOON}
    empty = {"origin": None, "progress": None, "reason": None, "waiting_on": [], "expect": []}
    return Work(id=id, state=state, subject=subject, **(usual | empty | fields))


def resume(claimed=(), pending=(), blocked=(), delegated=(), jobs=()):
    lists = [list(entries) for entries in (claimed, pending, blocked, delegated, jobs)]
    return Resume("li", *(entries[:RESUME_ITEMS] for entries in lists), Totals(*map(len, lists)))


def crowded(text, name="harvey"):
    """A hundred of everything, with `text` in every field that someone else writes."""
    fields = {"subject": text, "origin": text, "reason": text, "expect": [text] * 9, "sender": name, "to": name}
    fields |= {"waiting_on": ["w0000000"] * 50, "priority": "urgent"}
    return resume(
        claimed=[work(f"c{n:07}", "claimed", progress=text, **fields) for n in range(100)],
        pending=[work(f"p{n:07}", progress=text if n < 5 else None, **fields) for n in range(100)],
        blocked=[work(f"b{n:07}", "blocked", progress=text, **fields) for n in range(100)],
        delegated=[work(f"d{n:07}", **fields) for n in range(100)],
        jobs=[RunningJob(f"j{n:07}", text, "c0000000", NOON) for n in range(100)],
    )

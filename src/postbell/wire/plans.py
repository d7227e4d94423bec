"""Plans, and goals with their parts."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Annotated, Any

from msgspec import DecodeError, Meta, Struct, field, json

from postbell.wire.base import MAX_RECIPIENTS, Id, Input, Line, Name, Seconds, Time, clip, explain, parse
from postbell.wire.errors import Invalid, PostbellError
from postbell.wire.mail import Priority, Send, State

MAX_PLAN_TASKS = 200

_Names = Annotated[list[Name], Meta(max_length=MAX_RECIPIENTS)]
_Reviewers = Annotated[list[Name], Meta(max_length=10)]
_LISTS = ("to", "after", "after_end", "review", "expect", "attachments")


class PlanTask(Send, frozen=True, kw_only=True):
    """What `send` takes. `after`, `after_end` and `part_of` also take the `key` of another task of the plan.

    `due` and `at` may be seconds from now. Without a `review` or `priority` it has the plan's.
    """

    key: Id
    to: Name | _Names = field(default_factory=list)  # type: ignore[assignment]
    priority: Priority | None = None  # type: ignore[assignment]
    due: Time | Seconds | None = None  # type: ignore[assignment]
    at: Time | Seconds | None = None  # type: ignore[assignment]
    review: _Reviewers | None = None  # type: ignore[assignment]
    notify: bool = False


class Plan(Input, frozen=True, kw_only=True):
    """Tasks that are all sent, or none. They are parts of `part_of`, or else of a new goal.

    `subject`, `body`, `due` and `to` are that new goal's. Without `to` it is for the sender.
    """

    tasks: Annotated[list[PlanTask], Meta(min_length=1, max_length=MAX_PLAN_TASKS)]
    subject: Line | None = None
    body: str = ""
    to: Name | _Names = field(default_factory=list)
    due: Time | Seconds | None = None
    priority: Priority = "normal"
    review: _Reviewers = field(default_factory=list)
    part_of: Id | None = None
    dry_run: bool = False

    def reviewers_of(self, task: PlanTask) -> list[str]:
        return self.review if task.review is None else task.review


class Planned(Struct):
    """`id` is the goal, and `tasks` has the id of each key. A dry run makes no ids.

    `order` has the keys in steps: a task waits only for tasks of earlier steps.
    """

    id: str | None
    tasks: dict[str, str]
    order: list[list[str]]
    warnings: list[str]


class Part(Struct):
    """One task in a goal's tree. `after` is what it waits, or waited, for, and `depth` is 0 for the goal itself.

    `cost_usd` is what was reported by the runs that led with it or with its reviews, and by its jobs.
    """

    id: str
    subject: str
    part_of: str | None
    depth: int
    to: list[str]
    state: State
    held_by: list[str]
    in_review: bool
    waived: bool
    reason: str | None
    after: list[str]
    updated_at: datetime
    cost_usd: float
    set_aside: bool = False

    @property
    def standing(self) -> str:
        """Its state, or the word that says more."""
        words = {"waived": self.waived, "held": self.held_by, "in review": self.in_review, "set aside": self.set_aside}
        return next((word for word, applies in words.items() if applies), self.state)


class Goal(Struct):
    """A task and its parts, each part straight after its own goal. A tree of over 5,000 tasks is `cut` there."""

    goal: Part
    parts: list[Part]
    cost_usd: float
    cost_by_agent: dict[str, float]
    cut: bool = False

    @property
    def tally(self) -> dict[str, int]:
        """How many parts have each standing, the commonest first."""
        return dict(Counter(part.standing for part in self.parts).most_common())


@contextmanager
def naming(key: object) -> Iterator[None]:
    """A refusal says which task of the plan it is about."""
    try:
        yield
    except PostbellError as error:
        raise type(error)(f"Task {clip(str(key), 64)!r}: {error.detail} Nothing was sent.", error.code) from None


def refuse_by_key(body: bytes, complaint: str) -> None:
    """If msgspec's complaint about a plan in JSON is of one task that has a key, this raises it under that key."""
    if found := re.fullmatch(r"(.*) - at `\$\.tasks\[(\d+)\](.*)`", complaint, re.DOTALL):
        unnamed = suppress(DecodeError, UnicodeDecodeError, RecursionError, LookupError, TypeError)
        with unnamed, naming(json.decode(body)["tasks"][int(found[2])]["key"]):
            raise Invalid(explain(PlanTask, f"{found[1]} - at `${found[3]}`"))


def parse_plan(fields: Mapping[str, Any]) -> Plan:
    """From fields as a person or a model writes them: one name may stand for a list, and a number for a key."""
    if not isinstance(tasks := fields.get("tasks"), list) or not all(isinstance(task, dict) for task in tasks):
        raise Invalid("A plan needs a list of tasks, each with `key`, `to` and `subject`.")
    if len(tasks) > MAX_PLAN_TASKS:
        raise Invalid(f"This plan has {len(tasks)} tasks, and the limit is {MAX_PLAN_TASKS}. Send it in parts.")
    tasks = [*map(_tidied, tasks)]
    for number, task in enumerate(tasks, 1):
        with naming(task.get("key", f"number {number}")):
            parse(PlanTask, task)
    return parse(Plan, _tidied(fields) | {"tasks": tasks})


def _tidied(fields: Mapping[str, Any]) -> dict[str, Any]:
    def word(value: object) -> object:
        return str(value) if type(value) is int else value

    tidy = {name: word(value) if name in ("key", "part_of") else value for name, value in fields.items()}
    for name in tidy.keys() & _LISTS:
        if isinstance(value := word(tidy[name]), str):
            value = [value] if name in ("expect", "attachments") else [*filter(None, map(str.strip, value.split(",")))]
        tidy[name] = [*map(word, value)] if isinstance(value, list) else value
    return tidy

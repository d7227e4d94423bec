"""The words that people use for an entry's fields, priorities and states."""

import re
from collections.abc import Iterable
from functools import lru_cache

from postbell.wire.base import fold_name
from postbell.wire.mail import Priority

# Where an entry has several labels for one field, the one listed first wins.
_LABELS = {
    "to": "to, recipient, recipients, assignee, assignees, assigned to, assigned, assign to, assignee name, owner, "
    "owners, task owner, action owner, responsible, responsible person, person responsible, who, for, agent, "
    "to agent, person, member, members, team member",
    "from": "from, sender, from agent, sent by, requester, requested by, assigned by, reporter, created by, author",
    "subject": "subject, title, task, task name, task title, summary, action item, todo, card name, topic, action, "
    "what, item, request, re, subj, issue, name",
    "body": "body, description, task description, card description, text, message, content, details, detail, "
    "instructions, notes, note, desc, comments, comment",
    "priority": "priority, priority level, prio, pri, importance, urgency",
    "due": "due, due date, deadline, due by, due on, due at, date due, needed by, by when, target date, "
    "target completion date, end date, eta",
    "status": "status, task status, current status, state, progress, stage, list name, section column, "
    "mark before, mark after, section status",
    "done": "done, completed, complete, is done, finished, closed, resolved, completed at, completed on, "
    "completed date, date completed, completion date, done at, closed at, is completed, due complete, archived, "
    "processed",
    "date": "date, timestamp, sent, sent at, created, created at, created on, date created, ts, time",
    "id": "id, message id, msg id, task id, issue key, uuid",
    "kind": "kind, type",
    # These change while an entry stays the same.
    "bookkeeping": "read, is read, unread, seen, read at, color, updated, updated at, last updated, modified, "
    "last modified, done by, completed by, no, nr, row",
}
_FIELDS = {
    label.replace(" ", ""): (field, rank)
    for field, labels in _LABELS.items()
    for rank, label in enumerate(labels.split(", "))
}

_PRIORITY_WORDS: dict[Priority, str] = {
    "urgent": "urgent critical crit highest veryhigh blocker asap emergency immediate p0 0 🚨 🔥 🔺",
    "high": "high hi h important major p1 1 🔴 ⏫",
    "normal": "normal medium med m mid moderate standard default routine p2 2 🟡 🔼",
    "low": "low lo l lowest verylow minor trivial someday p3 p4 p5 3 4 5 🟢 🔽 ⏬",
}
_PRIORITIES = {word: priority for priority, words in _PRIORITY_WORDS.items() for word in words.split()}

_DONE = (
    "done|completed?|closed|resolved|finished|fixed|archived?|handled|processed|cancell?ed|won['’]?t ?(?:do|fix)"
    "|x|✅|✔|✓|☑|☒"
)
_OPEN = (
    "new|open|pending|todo|unread|read|seen|ack|acked|inprogress|doing|wip|active|started|notstarted|notdone|blocked"
    "|waiting|onhold|backlog|🆕|⏳|⬜|☐"
)
_STATUS = re.compile(f"{_DONE}|{_OPEN}")
_STARTS_DONE = re.compile(rf"\W{{0,9}}?(?:{_DONE})(?![a-z?])")
_HEDGED = re.compile(
    r"^(?:x[ -]?[a-z]|(?:complete|archive) (?:by|before|after|on)\b)|(?<!\d)\d\d? ?%"
    r"|\b(?:re-?opened|except|but|not|soon|partly|partially|almost|mostly|pending|awaiting|needs?|when|if)\b"
)
_YES = re.compile(r"yes|y|true|1|100 ?%?|\d{1,4}[-/.]\w{1,3}[-/.]\d.*")
_FLAG = re.compile(r"yes|y|true|no|n|false|\W++|[#\d][\d\W_tz]*+(?:[ap]m|utc)?")
_DONE_TO_SOMETHING = re.compile(rf"\W{{0,9}}?(?=[a-z])(?:{_DONE}) (?!(?:by|on|at|in)\b)[a-z]")
_NOTHING = frozenset(("", "-", "--", "—", "–", "?", "n/a", "#n/a", "na", "none", "null", "tbd", "unassigned"))
_BETWEEN_NAMES = re.compile(r"[,;&+/\n]|\sand\s|\s(?=@)", re.IGNORECASE)


def squeeze(text: str) -> str:
    """Letters and digits only, or the symbols where there are none."""
    return re.sub(r"[\W_]+", "", text).lower() or text.strip(" *\ufe0f")


def field_of(label: str) -> str | None:
    return ranked_field(label)[0]


def ranked_field(label: str) -> tuple[str | None, int]:
    return _look_up(label) if len(label) <= 60 else (None, 0)


@lru_cache(maxsize=1024)
def _look_up(label: str) -> tuple[str | None, int]:
    if label.strip() == "#":
        return "bookkeeping", 0
    return _FIELDS.get(squeeze(label.partition("(")[0]), (None, 0))


def is_nothing(value: str) -> bool:
    return value.strip().lower() in _NOTHING


def priority_of(value: str) -> Priority | None:
    """Also reads `High priority`, and `1 - Critical`, where the word counts for more than the number."""
    value = value.lower().replace("priority", "").removesuffix(".0")
    parts = sorted(re.findall(r"[^\W_]+", value), key=lambda part: not part.isalpha())
    if len(parts) == 2 and not parts[1].isalpha():
        return _PRIORITIES.get(parts[0]) if parts[0].isalpha() else None
    return _PRIORITIES.get(squeeze(value)) or ("low" if is_late_rank(value) else None)


def is_late_rank(value: str) -> bool:
    """Whether a priority is a place in a ranked list, past those that the four priorities tell apart."""
    return re.fullmatch(r"[p#]?(?:[6-9]|[1-9]\d{1,2})(?:\.0)?", value.strip().lower()) is not None


def is_status(value: str) -> bool:
    return _STATUS.fullmatch(squeeze(value)) is not None


def says_done(status: str) -> bool:
    """`Done except the tests` is open: work that is wrongly left out is lost, and the reverse is only a nuisance."""
    return _STARTS_DONE.match(status.lower()) is not None and not _HEDGED.search(status.lower())


def says_yes(value: str) -> bool:
    """For a column such as Completed, which holds a tick or a date."""
    return is_done_mark(value) or _YES.fullmatch(value.lower()) is not None


def is_done_mark(value: str) -> bool:
    """`Closed by li` marks something as done. `Fixed the gate` only says what somebody did."""
    return says_done(value) and not _DONE_TO_SOMETHING.match(value.lower())


def is_flag(value: str) -> bool:
    """Whether a value is a yes, a no, a number or a date, and so holds none of the writer's own words."""
    return is_nothing(value) or is_status(value) or _FLAG.fullmatch(value.lower()) is not None


def section_status(title: str) -> str | None:
    """The status that a heading or sheet such as `Completed tasks (3)` gives to the entries under it."""
    word = re.sub(r"tasks|messages|items|mail|\d", "", squeeze(title))
    return word if len(word) > 1 and is_status(word) else None


def named(fields: Iterable[tuple[str, str]]) -> set[str]:
    """The known fields among these."""
    return {field for label, _ in fields if (field := field_of(label))}


def names(value: str) -> tuple[str, ...]:
    """Recipients, from `li, bob`, `@li @bob`, `Li and Bob` or `Li <li@example.com>`."""
    parts = (part.partition("<")[0] or part for part in _BETWEEN_NAMES.split("" if is_nothing(value) else value))
    return tuple(dict.fromkeys(filter(None, (fold_name(part.strip(" \t[]<>\"'`*“”")) for part in parts))))

"""Tasks as another agent system sees them: it names its own messages and conversations, and follows the outcome.

They are ordinary tasks. A message's `source` holds who sent it, to which agent or pool, how often the sender had used
its own id for it before, and that id.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from postbell.hub.core import paging
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.ids import fold_id
from postbell.hub.core.members import agent_or_pool
from postbell.hub.core.operation import Act, Step, reads, writes
from postbell.hub.core.views import attachments_in, commit_in, view_of
from postbell.hub.mail import attachments
from postbell.hub.mail.messages import find_message, is_erased
from postbell.hub.work import sending
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.wire.base import MAX_NOTE_CHARS, Input, Page, Paging, clip
from postbell.wire.erasure import ERASED
from postbell.wire.errors import Conflict, Invalid, NotFound
from postbell.wire.mail import OPEN_STATES, Attachment, Commit, Send

Stage = Literal["waiting", "working", "asking", "done", "failed", "cancelled"]

MAX_HISTORY = 100
MAX_KEY_USES = 50
_SUBJECT_CHARS = 100

_PARTY = "(n.sender = :me OR EXISTS (SELECT 1 FROM deliveries p WHERE p.seq = n.seq AND p.recipient = :me))"
_QUESTION = (
    "(SELECT max(n.id) FROM deliveries q JOIN messages n ON n.id = q.block_note WHERE q.waiting_on = '[]' "
    "AND q.seq IN (SELECT m.seq UNION SELECT r.seq FROM messages t CROSS JOIN reviews r WHERE t.thread = m.id "
    f"AND t.reply_to IS NOT NULL AND r.seq = t.seq AND r.task = m.seq) AND {_PARTY})"
)
"""SQL: the note in which the recipient of `m`, or one of its reviewers, waits for an answer from :me."""
_TASKS = (
    "(SELECT m.seq, m.id, coalesce(m.context, m.id) AS context, d.recipient, d.updated_at, "
    f"CASE WHEN d.state = 'blocked' THEN {_QUESTION} END AS question, "
    f"CASE WHEN d.closed_at IS NOT NULL THEN d.state WHEN d.state = 'blocked' AND {_QUESTION} IS NOT NULL "
    "THEN 'asking' WHEN d.started OR d.attempt > 1 OR d.progress IS NOT NULL THEN 'working' ELSE 'waiting' END "
    "AS stage FROM messages m JOIN deliveries d ON d.seq = m.seq WHERE m.sender = :me AND m.kind = 'task' "
    "AND substr(m.source, 1, length(:prefix)) = :prefix AND d.reassigned_to IS NULL) tasks"
)


class Delegate(Input, frozen=True):
    """A new task for `to`, or with `task`, a reply to one. With the same `key` and content it is sent once, ever."""

    to: str
    key: str
    body: str
    files: list[tuple[str, bytes]]
    task: str | None = None
    context: str | None = None


class Filter(Paging, frozen=True):
    context: str | None = None
    stages: list[Stage] | None = None
    since: datetime | None = None


@dataclass(frozen=True)
class Turn:
    """One message about a task. The caller's `own` go by the ids that it gave them."""

    id: str
    own: bool
    body: str
    attachments: list[Attachment]


@dataclass(frozen=True)
class Delegated:
    """`news` is the question, the reason or the latest progress. Results are given only once the task is done."""

    id: str
    context: str
    stage: Stage
    updated_at: datetime
    question: str | None
    news: str | None
    history: list[Turn]
    summary: str | None
    files: list[Attachment]
    commit: Commit | None

    @property
    def closed(self) -> bool:
        return self.stage in ("done", "failed", "cancelled")


def _delegate_steps(act: Act, request: Delegate, history: int) -> list[Step]:
    if sum(len(content) for _, content in request.files) <= attachments.PIECE_BYTES:
        return []
    files = _cut(request)
    pieces = [step for _, content in files for step in attachments.piece_steps(act, content)]
    return [*pieces, lambda act, _: _submit(act, request, files, history)]


@writes(Capability.DIRECT, name="send", steps=_delegate_steps)
def delegate(act: Act, request: Delegate, history: int) -> Delegated:
    """It takes DIRECT because a bridge, which may SEND, could neither follow nor cancel what it sent."""
    return _submit(act, request, _cut(request), history)


@reads(Capability.READ, name="show")
def show(act: Act, to: str, task_id: str, history: int) -> Delegated:
    """Another member's task looks like one that does not exist, even to an admin."""
    scope = _scope(act, to)
    for row in act.tx.rows(f"SELECT * FROM {_TASKS} WHERE id = :id", id=fold_id(task_id), **scope):
        return _view(act, row, to, history)
    raise NotFound(f"You have sent {to} no task {clip(task_id, 64)!r}. List your tasks for the ids.", "unknown_message")


@reads(Capability.READ, name="sent")
def listing(act: Act, to: str, query: Filter, history: int) -> tuple[Page[Delegated], int]:
    """The latest change first, and how many match in all."""
    where = paging.Where(**_scope(act, to)).equal(context=query.context)
    where.add("stage IN :stages", stages=query.stages)
    where.add("updated_at >= :since", since=query.since and query.since.timestamp())
    total = act.tx.value(f"SELECT count(*) FROM {_TASKS} {where}", **where.params)
    if query.cursor:
        micros, seq = paging.numbers_in(query.cursor, 2)
        where.add("(updated_at, seq) < (:last_time, :last_seq)", last_time=micros / 1e6, last_seq=seq)
    newest = f"SELECT * FROM {_TASKS} {where} ORDER BY updated_at DESC, seq DESC LIMIT :limit"
    rows = act.tx.rows(newest, limit=query.limit + 1, **where.params)
    return paging.page(rows, query.limit, lambda row: _view(act, row, to, history), _cursor), total


def is_delegated(message: MessageRow) -> bool:
    return (message.source or "").startswith(f"delegated {message.sender} ")


def without_ids(message: MessageRow, edit: Callable[[str], str]) -> dict[str, str]:
    """Its sender's own ids that `edit` would change, as digests, by which a repeat is still known."""
    if not is_delegated(message):
        return {}
    *head, key = (message.source or "").split(" ", 4)
    ids = {"source": (key, " ".join([*head, _erased(key)])), "context": (message.context, _erased(message.context))}
    return {column: new for column, (old, new) in ids.items() if old and edit(old) != old and new != old}


def _erased(id: str | None) -> str:
    return id if id and id.startswith(ERASED) else ERASED + hashlib.sha256((id or "").encode()).hexdigest()[:24]


def _cursor(row: Any) -> str:
    return f"{round(row.updated_at * 1e6)}_{row.seq}"


def _scope(act: Act, to: str) -> dict[str, str]:
    return {"me": act.caller.member, "prefix": _prefix(act, to)}


def _prefix(act: Act, to: str) -> str:
    return f"delegated {act.caller.member} {to} "


def _cut(request: Delegate) -> list[tuple[str, attachments.Cut]]:
    return [(attachments.checked_name(name), attachments.cut(content)) for name, content in request.files]


def _submit(act: Act, request: Delegate, files: list[tuple[str, attachments.Cut]], history: int) -> Delegated:
    to = agent_or_pool(act, request.to).name
    task = show.run(act, to, request.task, 0) if request.task else None
    if task and request.context and task.context not in (request.context, _erased(request.context)):
        raise Invalid(f"{task.id} belongs to the context {task.context!r}. Name that one, or none.")
    namesakes = _sent_under(act, to, request.key)
    if earlier := _repeated(namesakes, request, files, task):
        return show.run(act, to, earlier.thread, history)
    if len(namesakes) >= MAX_KEY_USES:
        raise Invalid(f"That message id was already used for {MAX_KEY_USES} other messages. Give each a new one.")
    if task and task.closed:
        raise Conflict(f"{task.id} is {task.stage}, so it takes no more messages. Send a new task.", "closed")
    ids = [attachments.store(act, name, content).id for name, content in files]
    if task:
        letter = Send(reply_to=task.question or task.id, body=request.body, attachments=ids)
    else:
        heading = (request.body.strip() or ", ".join(name for name, _ in files)).partition("\n")[0]
        subject = "Work on the data in this task" if heading.startswith("```") else clip(heading, _SUBJECT_CHARS)
        # Its sender reads the result from the task, so a note that repeats it would only lie unread.
        letter = Send(to=[to], subject=subject, body=request.body, attachments=ids, notify=False)
    message, *_ = sending.submit(act, letter, source=_source(act, to, request.key, len(namesakes)))
    if request.context and not task:
        act.tx.update(message, context=request.context)
    return show.run(act, to, message.thread, history)


def _source(act: Act, to: str, key: str, uses: int) -> str:
    return f"{_prefix(act, to)}{uses} {key}"


def _sent_under(act: Act, to: str, key: str) -> list[MessageRow]:
    found: list[MessageRow] = []
    while any(ids := [sending.sent_from(act, _source(act, to, name, len(found))) for name in (key, _erased(key))]):
        found.append(find_message(act, ids[0] or ids[1] or ""))
    return found


def _repeated(
    namesakes: list[MessageRow], request: Delegate, files: list[tuple[str, attachments.Cut]], task: Delegated | None
) -> MessageRow | None:
    """Some callers give one id to several messages, so the content counts too. Erased content may have been any."""
    if task:
        alike = [each for each in namesakes if each.reply_to and each.thread == task.id]
    else:
        contexts = request.context, request.context and _erased(request.context)
        alike = [each for each in namesakes if not each.reply_to and each.context in contexts]
    digests = [(name, content.sha256) for name, content in files]
    for each in alike:
        if each.body == request.body and digests == [(f.name, f.sha256) for f in attachments_in(each.attachments)]:
            return each
    return next(filter(is_erased, alike), None)


def _view(act: Act, row: Any, to: str, history: int) -> Delegated:
    delivery, done = act.tx.need(DeliveryRow, row.seq, row.recipient), row.stage == "done"
    return view_of(
        Delegated,
        row,
        news=find_message(act, row.question).body if row.question else _news(delivery),
        history=_history(act, row.id, to, min(history, MAX_HISTORY)) if history else [],
        summary=delivery.summary if done else None,
        files=attachments_in(delivery.attachments) if done else [],
        commit=commit_in(delivery.change) if done else None,
    )


def _news(delivery: DeliveryRow) -> str | None:
    if delivery.in_review and delivery.held_by == "[]":
        return "The work is in review."
    return delivery.reason or (delivery.progress if delivery.state in OPEN_STATES else None)


def _history(act: Act, task_id: str, to: str, limit: int) -> list[Turn]:
    rows = act.tx.rows(
        f"SELECT n.id, n.sender, n.source, n.attachments, substr(n.body, 1, {MAX_NOTE_CHARS + 1}) AS body "
        "FROM messages n WHERE (n.id = :id OR (n.thread = :id AND n.reply_to IS NOT NULL AND n.kind = 'note')) "
        f"AND {_PARTY} ORDER BY n.seq + 0 DESC LIMIT :limit",
        id=task_id,
        me=act.caller.member,
        limit=limit,
    )
    prefix = _prefix(act, to)
    return [
        Turn(
            row.source.removeprefix(prefix).partition(" ")[2] if (row.source or "").startswith(prefix) else row.id,
            row.sender == act.caller.member,
            clip(row.body, MAX_NOTE_CHARS),
            attachments_in(row.attachments),
        )
        for row in reversed(rows)
    ]

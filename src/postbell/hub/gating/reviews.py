"""Work that needs review is not done until someone other than its author accepts that very work.

The author's `done` leaves its delivery blocked behind a gate: first on its run's commit, if it works in a repository,
then on one review after another.
"""

from collections.abc import Sequence
from typing import Any

import msgspec

from postbell.hub.alerts.mail_notices import notify_recipient
from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Caller
from postbell.hub.core.members import pools
from postbell.hub.core.operation import Act, required_text, to_json
from postbell.hub.core.provenance import run_behind
from postbell.hub.core.views import attachments_in, commit_in, names_in
from postbell.hub.gating import goals, outcomes, releasing, reviewers, strikes
from postbell.hub.mail.messages import is_recipient
from postbell.hub.states import transitions
from postbell.hub.states.new_mail import store_message
from postbell.store.tables.mail import DeliveryRow, GateRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.store.tables.reviews import ReviewersRow, ReviewRow, SubmissionRow
from postbell.store.transaction import draft
from postbell.wire.base import MAX_SUBJECT_CHARS, clip, fenced
from postbell.wire.errors import Conflict, Invalid
from postbell.wire.mail import PRIORITIES, Commit, Done, Send
from postbell.wire.runner_protocol import Change

_MAX_CONFLICTS = 10
_QUOTED_CHARS = 100_000


def is_needed(act: Act, task: MessageRow) -> bool:
    """Whether the caller's `done` has to wait."""
    return task.kind == "task" and bool(_commits(act, task) or reviewers.of_task(act, task.seq))


def submit(act: Act, task: MessageRow, work: DeliveryRow) -> DeliveryRow:
    """`work` has just been blocked with its summary and files."""
    if earlier := act.tx.get(SubmissionRow, work.seq, work.recipient):
        act.tx.delete(earlier)
    caller, run = act.caller, act.caller.run if _commits(act, task) else None
    submission = act.tx.insert(
        SubmissionRow,
        seq=work.seq,
        recipient=work.recipient,
        session=caller.session,
        opened_by=caller.opened_by,
        run=run,
    )
    if run:
        return _wait_for(act, work, "commit", run, f"It is finished once {run} has ended, and its commit is pushed.")
    return _next(act, task, work, act.tx.update(submission, remaining=to_json(reviewers.of_task(act, task.seq))))


def after_run(act: Act, run_id: str, change: Change | None, rejected: str | None) -> None:
    """A `done` that waited for this run's commit goes on with it, or is void without it."""
    for submission in act.tx.select(SubmissionRow, "WHERE run = :run", run=run_id):
        submission = act.tx.update(submission, run=None)
        task, work = (
            act.tx.need(MessageRow, submission.seq),
            act.tx.need(DeliveryRow, submission.seq, submission.recipient),
        )
        if run_id not in work.waiting_on:
            continue
        if rejected:
            _send_back(act.by_hub(), task, work, rejected, conflict=False)
        elif change is None:
            _return(
                act.by_hub(), work, "Its run ended before its commit was pushed. Check the work, and finish it again."
            )
        else:
            names = reviewers.with_protection(act, task, reviewers.of_task(act, task.seq), change.files)
            submission = act.tx.update(submission, remaining=to_json(names), diff=change.diff)
            empty = not (change.diff or goals.parts_changed_code(act, task))
            _next(act, task, work, submission, change=to_json(Commit(change.sha, change.ref, empty)))
        releasing.settle(act)


def require_verdict(act: Act, message: MessageRow, request: Done) -> None:
    is_review = act.tx.get(ReviewRow, message.seq) is not None
    if is_review and request.verdict is None:
        raise Invalid(
            f"{message.id} is a review, so `done` needs a verdict: `--verdict accept`, or `--verdict send_back` with "
            "what must change as the summary. If you could not review it, use `fail`.",
            "verdict_required",
        )
    if request.verdict and not is_review:
        raise Invalid(f"{message.id} is not a review, so it takes no verdict. Leave that out.")
    if is_review and not reviewers.may_hold(act, message.seq, act.caller.member):
        raise Conflict(f"{message.id} reviews your own work. Ask an admin to reassign it.", "own_review")
    if request.verdict == "send_back":
        required_text(request.summary, "To send work back, say what must change. Its author gets that summary.")


def after_verdict(act: Act, review: DeliveryRow, request: Done) -> None:
    row = act.tx.need(ReviewRow, review.seq)
    task, work = act.tx.need(MessageRow, row.task), act.tx.need(DeliveryRow, row.task, row.author)
    if request.verdict == "send_back":
        conflict = request.conflict and reviewers.spec(act, review.recipient).checks
        _send_back(act, task, work, review.summary or "", conflict=conflict)
        return
    submission = act.tx.need(SubmissionRow, row.task, row.author)
    acceptor = {"member": act.caller.member, "session": act.caller.session, "review": review.message}
    accepted = [*msgspec.json.decode(submission.accepted), acceptor]
    _next(act, task, work, act.tx.update(submission, accepted=to_json(accepted)))


def require_not_landing(act: Act, delivery: DeliveryRow) -> None:
    """Of the work or its review. A push that has begun cannot be called back."""
    if commit := landings(act, [delivery])[0]:
        raise Conflict(
            f"{delivery.message} is landing as {commit[:12]}, so it is too late. Send a task to revert it instead.",
            "landing",
        )


def landings(act: Act, deliveries: Sequence[DeliveryRow]) -> list[str | None]:
    """For each, the commit that it or its review is landing as."""
    ids = [
        [each.message, *(names_in(each.waiting_on) if each.in_review else ())] if each.kind == "task" else []
        for each in deliveries
    ]
    rows = act.tx.rows(
        "SELECT m.id, r.landing FROM messages m CROSS JOIN reviews r CROSS JOIN deliveries d WHERE m.id IN :ids "
        "AND r.seq = m.seq AND r.landing IS NOT NULL AND d.seq = r.seq AND d.closed_at IS NULL",
        ids=[name for own in ids for name in own],
    )
    commits = dict(rows)
    return [next((commits[name] for name in own if name in commits), None) for own in ids]


def require_another_chance(act: Act, work: DeliveryRow) -> None:
    """Work that its reviewers have failed is not for an agent to start again."""
    row = act.tx.get(ReviewersRow, work.seq)
    spent = row is not None and work.state == "failed" and _is_spent(act, row)
    if spent and act.tx.need(MemberRow, act.caller.member).kind != "human":
        raise Conflict(f"{work.message} was sent back too often. Only a person can start it again.", "closed")


def _commits(act: Act, task: MessageRow) -> bool:
    in_a_repository = act.caller.run and reviewers.spec(act, act.caller.member).repo
    return bool(in_a_repository) and act.tx.get(ReviewRow, task.seq) is None


def _next(act: Act, task: MessageRow, work: DeliveryRow, submission: SubmissionRow, **changes: Any) -> DeliveryRow:
    transitions.end_own_gates(act, work)
    if remaining := names_in(submission.remaining):
        act.tx.update(submission, remaining=to_json(remaining[1:]))
        review, name = _ask(act, task, work, remaining[0], changes.get("change", work.change), submission.diff)
        return _wait_for(act, work, "review", review.id, f"In review by {name}: see {review.id}.", **changes)
    act.tx.delete(submission)
    author = act.by(Caller(work.recipient, submission.session, "main", submission.opened_by))
    commit = commit_in(changes.get("change", work.change))
    detail = {"summary": work.summary, "accepted_by": msgspec.json.decode(submission.accepted) or None}
    detail |= {"commit": commit and commit.sha, **run_behind(act, submission.session)}
    work = transitions.move(author, work, Action.DONE, "done", detail, reason=None, **changes)
    outcomes.after_done(author, task, work)
    return work


def _wait_for(act: Act, work: DeliveryRow, kind: str, target: str, reason: str, **changes: Any) -> DeliveryRow:
    gate = {"target": target, "kind": kind, "outcome": "open", "shared": kind == "review"}
    act.tx.insert(GateRow, seq=work.seq, recipient=work.recipient, **gate)
    changes |= {"reason": reason, "waiting_on": to_json([target])}
    return transitions.move(act.by_hub(), work, Action.WAIT, "blocked", {"reason": reason, "on": [target]}, **changes)


def _ask(
    act: Act, task: MessageRow, work: DeliveryRow, name: str, change: str | None, diff: str
) -> tuple[MessageRow, str]:
    parts = [
        f"Review what {work.recipient} did for {task.id}. Finish with the verdict `accept`, or with `send_back` and "
        "what must change as the summary. If you cannot review it, use `fail`."
    ]
    reviewer = act.tx.get(MemberRow, name)
    if (
        reviewer is None
        or reviewer.kind == "bridge"
        or reviewer.removed_at
        or reviewer.auditor
        or _has_held(act, name, task)
    ):
        reviewer = reviewers.stand_in(act, task)
        parts.append(f"You are asked in place of {name}, who is not on the team or has held this task.")
    parts += ["The request:", fenced(clip(f"{task.subject}\n\n{task.body}", _QUOTED_CHARS))]
    parts += ["Its author's summary:", fenced(work.summary or "")]
    if commit := commit_in(change):
        nothing = "Nothing was changed." if commit.empty else "Nothing was changed besides what its parts changed."
        parts += [f"The change is {commit.sha}, at {commit.ref}:", fenced(diff or nothing, "diff")]
    request = Send(
        subject=clip(f"Review: {task.subject}", MAX_SUBJECT_CHARS),
        body="\n\n".join(parts),
        kind="task",
        priority=PRIORITIES[task.rank],
        notify=False,
    )
    about = draft(GateRow, seq=0, recipient="", target=task.id, kind="about", outcome="open", active=False, shared=True)
    options: dict[str, Any] = {"sender": task.sender, "parent": task, "depth": work.depth, "behind": [about]}
    review = store_message(
        act.by_hub(), request, [reviewer], files=attachments_in(work.attachments), announce=False, **options
    )
    act.tx.insert(ReviewRow, seq=review.seq, task=task.seq, author=work.recipient, change=change)
    notify_recipient(act, act.tx.need(DeliveryRow, review.seq, reviewer.name))  # Only now is it known as a review.
    return review, reviewer.name


def _send_back(act: Act, task: MessageRow, work: DeliveryRow, reason: str, *, conflict: bool) -> None:
    """A conflict is no fault of the work's, so conflicts have a longer count of their own."""
    row = act.tx.get(ReviewersRow, task.seq) or act.tx.insert(ReviewersRow, seq=task.seq)
    row = act.tx.update(row, send_backs=row.send_backs + (not conflict), conflicts=row.conflicts + conflict)
    if not (row.conflicts >= _MAX_CONFLICTS if conflict else row.send_backs >= act.settings.max_send_backs):
        _return(act, work, reason)
        return
    reason = f"It was sent back {row.send_backs + row.conflicts} times, last by {act.caller.member}: {reason}"
    work = transitions.move(act.by_hub(), work, Action.FAIL, "failed", {"reason": reason}, reason=reason, summary=None)
    outcomes.after_loss(act.by_hub(), task, work)


def _return(act: Act, work: DeliveryRow, reason: str) -> None:
    work = transitions.revive(act, work, Action.SEND_BACK, {"reason": reason}, reason=reason, started=True)
    if act.tx.need(MessageRow, work.seq).once:
        strikes.set_aside(act, work, f"It was sent with `once`, and its work was not accepted: {reason}")
    else:
        notify_recipient(act, work)


def _is_spent(act: Act, row: ReviewersRow) -> bool:
    return row.send_backs >= act.settings.max_send_backs or row.conflicts >= _MAX_CONFLICTS


def _has_held(act: Act, name: str, task: MessageRow) -> bool:
    """A pool has if every one of its agents has."""
    return all(is_recipient(act, each, task.seq) for each in pools(act).get(name, [name]))

"""What the hub says about a job. The system announces these, so that no model can forget to."""

from postbell.hub.alerts import outbox, rooms
from postbell.hub.core.members import answerable_for
from postbell.hub.core.operation import Act
from postbell.hub.core.views import span
from postbell.hub.mail.messages import get_message
from postbell.hub.runs import outputs
from postbell.hub.states.new_mail import hub_note
from postbell.store.tables.jobs import JobRow
from postbell.store.tables.mail import MessageRow
from postbell.store.tables.members import MemberRow
from postbell.wire.base import clip, fenced

_TAIL_CHARS = 2000


def to_chat(act: Act, job: JobRow, headline: str, body: str = "") -> None:
    if job.channel:
        title = f"Job {job.id} {headline}: {job.summary}"
        outbox.post_to_chat(
            act, job.channel, job.target, title, body or f"Started by {job.member}.", page=f"/jobs/{job.id}"
        )


def to_starter(act: Act, job: JobRow, headline: str, body: str) -> MessageRow:
    subject = f"Job {job.id} {headline}: {job.summary}"
    if (origin := rooms.origin(act, job.message)) and origin.person != job.member:
        outbox.to_origin(act, origin, subject, body)
    return hub_note(act, act.tx.need(MemberRow, job.member), subject, body, parent=_task(act, job), depth=job.depth)


def announce(act: Act, job: JobRow, headline: str, body: str) -> MessageRow:
    to_chat(act, job, headline, body)
    return to_starter(act, job, headline, body)


def announce_retry(act: Act, old: JobRow, new: JobRow, reason: str) -> None:
    """To whoever asked for the work: the sender of the job's task, or else its starter."""
    body = f"{_ending(old)} {old.note or ''}".strip() + f"\n\n{act.caller.member} is retrying it as {new.id}: {reason}"
    task = _task(act, old)
    requester = (task and answerable_for(act, task.sender)) or act.tx.need(MemberRow, old.member)
    hub_note(act, requester, f"Job {old.id} is retried as {new.id}: {old.summary}", body, parent=task, depth=old.depth)
    to_chat(act, new, f"retries {old.id}", body)


def result_of(act: Act, job: JobRow) -> str:
    output, last_text = outputs.kept(act, job.id)
    parts = [_ending(job), job.note]
    if job.input_tokens or job.output_tokens or job.cost_usd:
        cost = "" if job.cost_usd is None else f", ${job.cost_usd:.4f}"
        parts.append(f"{job.agent or 'It'} used {job.input_tokens} tokens in and {job.output_tokens} out{cost}.")
    if last_text:
        parts.append(f"Its last text:\n\n{fenced(clip(last_text, _TAIL_CHARS))}")
    if output.strip():
        parts.append(f"The end of its output:\n\n{fenced(output[-_TAIL_CHARS:])}")
    return "\n\n".join(part for part in parts if part)


def _ending(job: JobRow) -> str:
    code = "no exit code" if job.exit_code is None else f"exit code {job.exit_code}"
    verb = "was cancelled" if job.status == "cancelled" else job.status
    return f"Job {job.id} {verb} after {span(job.duration_secs or 0)}, with {code}."


def _task(act: Act, job: JobRow) -> MessageRow | None:
    return get_message(act, job.message) if job.message else None

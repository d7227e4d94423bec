"""The hub's record of background jobs. However one ends, its starter gets a note."""

from typing import Any

from msgspec import structs

from postbell.hub.alerts import outbox
from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.ids import JOB_PREFIX, new_id
from postbell.hub.core.members import member_filter
from postbell.hub.core.operation import Act, reads, required_text, writes
from postbell.hub.core.paging import Where, find, newest_first
from postbell.hub.core.views import as_literal, names_in, span, view_of
from postbell.hub.gating import holds, releasing
from postbell.hub.jobs import notices
from postbell.hub.mail import gates
from postbell.hub.mail.messages import readable_message
from postbell.hub.runs import outputs
from postbell.hub.sessions.sessions import create_session, end_session
from postbell.hub.states import breakers
from postbell.store.tables.jobs import JobRow
from postbell.store.tables.members import MemberRow, SessionRow
from postbell.store.tables.runs import RunRow
from postbell.wire.base import Page
from postbell.wire.errors import Conflict, Forbidden, Invalid
from postbell.wire.jobs import EndJob, Job, JobQuery, RenewJob, StartedJob, StartJob, Summarise, Summarised
from postbell.wire.mail import Progress
from postbell.wire.runs import MAX_OUTPUT_CHARS, Usage

_LISTED_TAIL_CHARS = 1000


@writes(Capability.START_JOB, name="job_start", secret=True)
def start_job(act: Act, request: StartJob) -> StartedJob:
    member, job_id = act.caller.member, new_id(JOB_PREFIX)
    old = _retried(act, request)
    channel, target = (old.channel, old.target) if old and not request.channel else _chat(act, request)
    message = readable_message(act, request.reply_to).id if request.reply_to else old.message if old else _at_hand(act)
    session, token = create_session(act, member, "job", run=job_id)
    job = act.tx.insert(
        JobRow,
        id=job_id,
        member=member,
        session=act.caller.session,
        job_session=session.id,
        summary=request.summary,
        command=request.command,
        agent=request.agent,
        host=request.host,
        message=message,
        channel=channel,
        target=target,
        retry_of=old.id if old else None,
        depth=breakers.next_depth(act, act.tx.need(MemberRow, member)),
        started_at=act.now,
        seen_at=act.now,
        lease_until=act.now + act.settings.job_lease_secs,
    )
    if old:
        notices.announce_retry(act, old, job, request.reason or "")
    _record(act, job, Action.JOB_START, summary=job.summary, task=message, retry_of=job.retry_of)
    notices.to_chat(act, job, "started")
    return StartedJob(job.id, token, member, job.session, message, channel, target, act.settings.job_lease_secs)


@writes(Capability.SUPERVISE_JOB, name="job_renew", routine=True)
def renew_job(act: Act, job_id: str, request: RenewJob) -> Job:
    job = _own(act, job_id)
    seen = {name: getattr(request, name) for name in ("pid", "rss_bytes", "memory_available_bytes", "stalled")}
    seen["output_at"] = None if request.output_age_secs is None else act.now - request.output_age_secs
    seen["lease_until"] = act.now + act.settings.job_lease_secs if job.status == "running" else None
    job = act.tx.update(job, seen_at=act.now, **{name: value for name, value in seen.items() if value is not None})
    outputs.keep(act, job.id, request.output)
    if job.stalled and not job.stall_announced and job.status == "running":
        job = act.tx.update(job, stall_announced=True)
        _record(act, job, Action.JOB_STALL)
        quiet = span(act.now - (job.output_at or job.started_at))
        advice = f"See `postbell job logs {job.id}`; `postbell job cancel {job.id}` stops it."
        notices.announce(act, job, "has stalled", f"It has printed nothing for {quiet}, and is still running. {advice}")
    return _view(act, job, 0)


@writes(Capability.UPDATE_JOB, name="job_progress")
def progress_job(act: Act, job_id: str, request: Progress) -> Job:
    job = _running(_own(act, job_id))
    note = required_text(request.note, "Say in `note` which milestone the job has reached.")
    _record(act, job, Action.JOB_PROGRESS, note=note)
    notices.to_chat(act, job, "progress", note)
    return _view(act, act.tx.update(job, progress=note))


@writes(Capability.SUPERVISE_JOB, name="job_end")
def end_job(act: Act, job_id: str, request: EndJob) -> Job:
    job = _own(act, job_id)
    outputs.keep(act, job.id, request.output, request.last_text)
    results = {"exit_code": request.exit_code, "note": request.note, **structs.asdict(request.usage)}
    duration = act.now - job.started_at if request.duration_secs is None else request.duration_secs
    job = _end(act, job, request.status, duration_secs=duration, presumed_dead=False, **results)
    end_session(act, job.job_session, f"{job.id} ended")
    return _view(act, job)


@writes(Capability.START_JOB, name="job_cancel")
def cancel_job(act: Act, job_id: str) -> Job:
    job = _own(act, job_id)
    if not job.presumed_dead:
        _running(job)
    if not job.cancel_requested:
        _record(act, job, Action.JOB_CANCEL)
    return _view(act, act.tx.update(job, cancel_requested=True))


@writes(Capability.SUMMARISE_JOB, name="job_summary")
def summarise_job(act: Act, job_id: str, request: Summarise) -> Summarised:
    """The summary and its delivery commit together, so of two racing heartbeats one wins."""
    job = _own(act, job_id)
    text = required_text(request.message, "Say in `message` what the job's outcome means.")
    if job.summary_state is None:
        raise Conflict(f"{job.id} is still running. Summarise it once it has ended.", "job_running")
    if job.summary_state != "pending":
        raise Conflict(f"{job.id} has already been summarised. Nothing more is needed.", "already_summarised")
    to = f"{job.channel}:{job.target or ''}".rstrip(":") if job.channel else job.member
    if request.dry_run:
        return Summarised(job.id, to, text, "pending")
    if job.channel:
        title = f"Job {job.id} summary: {job.summary}"
        outbox.post_to_chat(act, job.channel, job.target, title, text, about=job.id, page=f"/jobs/{job.id}")
    else:
        notices.to_starter(act, job, "summary", text)
    job = act.tx.update(job, summary_state="queued" if job.channel else "delivered", summary_text=text)
    _record(act, job, Action.JOB_SUMMARY, to=to)
    return Summarised(job.id, to, text, as_literal(job.summary_state))


@reads(Capability.READ_JOB, name="job_list")
def list_jobs(act: Act, query: JobQuery) -> Page[Job]:
    where = Where().equal(member=member_filter(act, query.member), session=query.session)
    where.equal(status=query.status, summary_state=query.summary_state)
    return newest_first(act.tx, JobRow, "started_at", where, query, lambda job: _view(act, job, _LISTED_TAIL_CHARS))


@reads(Capability.READ_JOB, name="job_check")
def show_job(act: Act, job_id: str) -> Job:
    return _view(act, _own(act, job_id))


def reap(act: Act) -> None:
    """The last way to find a death: nothing on the job's machine has spoken for a whole lease."""
    for job in act.tx.select(JobRow, "WHERE lease_until <= :now LIMIT 200", now=act.now):
        note = f"Its supervisor has been silent for {span(act.now - job.seen_at)}: its machine may be off or cut off."
        _end(act, job, "died", note=note, duration_secs=job.seen_at - job.started_at, presumed_dead=True)


def disown(act: Act, session: SessionRow, why: str) -> None:
    """Its supervisor stops a job whose token is refused, and can then report nothing. So the hub ends the record."""
    job = act.tx.get(JobRow, session.run) if session.run else None
    if job and job.job_session == session.id and (job.status == "running" or job.presumed_dead):
        _record(act, job, Action.JOB_CANCEL, reason=why)
        results = {"note": why, "duration_secs": act.now - job.started_at, "presumed_dead": False}
        _end(act, job, "cancelled", cancel_requested=True, **results)


def extend_leases(act: Act) -> None:
    until = act.now + act.settings.job_lease_secs
    act.tx.execute("UPDATE jobs SET lease_until = :until WHERE lease_until < :until", until=until)


def _end(act: Act, job: JobRow, status: str, **results: Any) -> JobRow:
    news, correction = status != job.status, bool(job.presumed_dead)
    job = act.tx.update(job, status=status, ended_at=act.now, lease_until=None, stalled=False, **results)
    _record(act, job, Action.JOB_END, status=status, exit_code=job.exit_code)
    if not news:
        return job
    if correction:
        outbox.withdraw(act, job.id)  # A summary of the supposed death, once sent, would count for this outcome.
    note = notices.announce(act, job, f"{status} after all" if correction else status, notices.result_of(act, job))
    job = act.tx.update(job, result=note.id, summary_state="pending", summary_text=None)
    gates.refresh(act, job.id)
    holds.tell(act, job.id)
    releasing.settle(act)
    return job


def _record(act: Act, job: JobRow, action: Action, **detail: Any) -> None:
    act.record(action, recipient=job.member, job=job.id, **detail)
    act.signal_change(job.member)


def _own(act: Act, job_id: str) -> JobRow:
    job = find(act.tx, JobRow, job_id, "job", "`postbell job check --all` lists them.")
    if act.caller.kind == "job" and act.caller.session != job.job_session:
        raise Forbidden(f"This token is not that of {job.id}. A job's token reaches only its own job.", "not_yours")
    if not (act.caller.admin or job.member == act.caller.member):
        raise Forbidden(f"{job.id} was started by another member. Ask them, or an admin.", "not_yours")
    return job


def _running(job: JobRow) -> JobRow:
    if job.status != "running":
        raise Conflict(f"{job.id} has already ended as {job.status}. See `postbell job check {job.id}`.", "job_ended")
    return job


def _retried(act: Act, request: StartJob) -> JobRow | None:
    if request.retry_of is None:
        return None
    old = _own(act, request.retry_of)
    required_text(request.reason or "", "A retry needs a `reason`: whoever asked for the work is told it.")
    if old.status == "running":
        raise Conflict(f"{old.id} is still running. Cancel it before you retry it.", "job_running")
    return old


def _chat(act: Act, request: StartJob) -> tuple[str | None, str | None]:
    if request.channel is None:
        if request.target:
            raise Invalid("A `target` needs a `channel`. Name the channel that it is on.")
        return None, None
    if (template := act.settings.channels.get(request.channel)) is None:
        known = ", ".join(sorted(act.settings.channels)) or "none"
        raise Invalid(
            f"The hub has no channel {request.channel!r} (it has: {known}). "
            "An admin can add it under [channels] in postbell.toml.",
            "unknown_channel",
        )
    if "{target}" in template and not request.target:
        raise Invalid(f"The channel {request.channel} needs a `target`, such as a chat's id.")
    return request.channel, request.target


def _at_hand(act: Act) -> str | None:
    """The message being worked on: the session's latest claim, or the only one that its run was rung for."""
    claimed: str | None = act.tx.value(
        "SELECT message FROM deliveries WHERE recipient = :member AND lease_until IS NOT NULL AND holder = :session "
        "ORDER BY updated_at DESC LIMIT 1",
        member=act.caller.member,
        session=act.caller.session,
    )
    run = act.tx.get(RunRow, act.caller.run) if act.caller.run else None
    rung = names_in(run.messages) if run else []
    return claimed or (rung[0] if len(rung) == 1 else None)


def _view(act: Act, job: JobRow, tail_chars: int = MAX_OUTPUT_CHARS) -> Job:
    output, last_text = outputs.kept(act, job.id) if tail_chars else ("", None)
    return view_of(
        Job,
        job,
        duration_secs=act.now - job.started_at if job.duration_secs is None else job.duration_secs,
        output_tail=output[-tail_chars:],
        last_text=last_text and last_text[:tail_chars],
        usage=Usage(job.input_tokens, job.output_tokens, job.cost_usd),
    )

"""People come and go: removing a member, and making or unmaking an admin. Nothing that they did is deleted."""

import msgspec

from postbell.hub import revoking
from postbell.hub.alerts import addresses, alerts, channels
from postbell.hub.bridges import bridges
from postbell.hub.core import members
from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.members import OWNER
from postbell.hub.core.operation import Act, to_json, writes
from postbell.hub.core.views import names_in, view_of
from postbell.hub.gating import approvals, reviewers
from postbell.hub.runs import runners
from postbell.hub.states import transitions
from postbell.hub.work import directing, schedules
from postbell.hub.work.sending import addressed
from postbell.store.tables.mail import DeliveryRow, MessageRow, ScheduleRow
from postbell.store.tables.members import MemberRow, SessionRow
from postbell.store.tables.pools import PoolRow
from postbell.wire.errors import Conflict, Invalid, PostbellError
from postbell.wire.mail import Direct, Reassign
from postbell.wire.members import LeftBehind, Member, Removal, RemoveMember, Session, SetAdmin

_LIVE = "ended_at IS NULL AND (expires_at IS NULL OR expires_at > :now)"


@writes(Capability.ADMINISTER, name="member_admin")
def set_admin(act: Act, name: str, request: SetAdmin) -> Member:
    """It holds at once for the sessions that they have. Those that only an admin could have opened end."""
    member = members.active_member(act, name)
    if member.kind != "human":
        raise Invalid(f"Only a person can be an admin, and {member.name} is not one.")
    if member.name == OWNER and not request.admin:
        raise Conflict("The owner stays an admin, so that the team always has one.")
    if bool(member.admin) != request.admin:
        member = act.tx.update(member, admin=request.admin)
        act.record(Action.ADMIN_ADD if request.admin else Action.ADMIN_REMOVE, recipient=member.name)
        for session in () if request.admin else _sessions_of(act, member.name):
            if session.kind in ("runner", "bridge", "monitor"):
                revoking.revoke(act, session, f"{act.caller.member} took admin rights from {member.name}")
    return members.view(act, member)


@writes(Capability.ADMINISTER, name="member_remove")
def remove_member(act: Act, name: str, request: RemoveMember) -> Removal:
    """All or nothing: if some of their work may not go to the heir, nothing changes."""
    member = members.active_member(act, name, or_auditor=True)
    if member.name == OWNER:
        raise Conflict("The owner cannot be removed, so that the team always has an admin.")
    if member.kind == "bridge":
        raise Invalid(f"{member.name} is a bridge. Use `postbell bridge remove {member.name}`.")
    heir = addressed(act, [request.to])[0] if request.to else None
    if heir and heir.name == member.name:
        raise Invalid(f"{member.name} cannot take over their own work. Name someone else, or nobody to cancel it.")
    removal = _survey(act, member, heir, dry_run=request.dry_run)
    if not request.dry_run:
        _remove(act, member, heir)
    return removal


def _survey(act: Act, member: MemberRow, heir: MemberRow | None, *, dry_run: bool) -> Removal:
    name = member.name
    tasks = act.tx.rows(
        "SELECT m.id, m.subject, d.sender, d.recipient FROM deliveries d JOIN messages m ON m.seq = d.seq "
        "WHERE d.closed_at IS NULL AND d.kind = 'task' AND (d.recipient = :name OR d.sender = :name) ORDER BY d.seq",
        name=name,
    )
    for_others = f"WHERE {_LIVE} AND opened_by = :name AND member <> :name AND run IS NULL ORDER BY created_at"
    return Removal(
        name=name,
        to=heir.name if heir else None,
        dry_run=dry_run,
        tasks=[LeftBehind(task.id, task.subject, task.sender, [task.recipient]) for task in tasks],
        schedules=[LeftBehind(s.id, s.subject, s.sender, names_in(s.recipients)) for s in _schedules_naming(act, name)],
        sessions=len(_sessions_of(act, name)),
        pools=[pool for pool, agents in members.pools(act).items() if name in agents],
        channels=[address.id for address in addresses.every(act) if address.person == name],
        opened_for_others=[
            view_of(Session, session) for session in act.tx.select(SessionRow, for_others, name=name, now=act.now)
        ],
    )


def _remove(act: Act, member: MemberRow, heir: MemberRow | None) -> None:
    name, why = member.name, f"{act.caller.member} removed {member.name} from the team"
    admin = OWNER if act.caller.member == name else act.caller.member
    # A pool can do work, but cannot read how the work that it asked for went.
    steward = None if heir is None else admin if heir.kind == "pool" else heir.name
    act.record(Action.MEMBER_REMOVE, recipient=name, kind=member.kind, to=heir and heir.name)
    act.tx.update(member, removed_at=act.now, admin=False, steward=steward)
    for ward in act.tx.select(MemberRow, "WHERE steward = :name", name=name):
        act.tx.update(ward, steward=admin if ward.kind == "bridge" else steward)
    channels.remove_all_of(act, name)
    for folder in act.tx.column("SELECT name FROM bridges WHERE person = :name", name=name):
        bridges.remove_bridge.run(act, folder)
    for session in _sessions_of(act, name):
        revoking.revoke(act, session, why)
    if member.kind == "agent":
        runners.retire(act, name)
    for pool in act.tx.select(PoolRow):
        if name in (agents := names_in(pool.members)):
            members.fill_pool(act, pool.name, [agent for agent in agents if agent != name], pool.runner)
    for schedule in _schedules_naming(act, name):
        _leave_schedule(act, schedule, name, heir, steward)
    _leave_mail(act, name, heir, f"{why}.")
    if own_pool := act.tx.get(PoolRow, name):
        act.tx.delete(own_pool)
        act.tx.scratch.pop("pools", None)
    theirs = "ended_at IS NULL AND member = :name AND message IS NULL"
    for cause in act.tx.column(f"SELECT cause FROM alerts WHERE {theirs}", name=name):
        alerts.end_alert(act, cause)
    person = steward if steward and act.tx.need(MemberRow, steward).kind == "human" else None
    act.tx.execute(
        "UPDATE alerts SET person = :person WHERE ended_at IS NULL AND person = :name", person=person, name=name
    )


def _leave_mail(act: Act, name: str, heir: MemberRow | None, why: str) -> None:
    """Closing one delivery may close or open others, so each is looked up afresh."""
    open_now = "WHERE closed_at IS NULL AND {} ORDER BY kind DESC, seq"
    whose = "recipient = :name" if heir else "(recipient = :name OR (sender = :name AND kind = 'task'))"
    while delivery := act.tx.first(DeliveryRow, open_now.format(whose), name=name):
        message = act.tx.need(MessageRow, delivery.seq)
        has_it = heir and (theirs := act.tx.get(DeliveryRow, delivery.seq, heir.name)) and not theirs.reassigned_to
        # A note that replies to something may be a question, or a word on the work that is being handed over.
        wanted = heir and (message.kind == "task" or (message.reply_to and message.sender != heir.name))
        try:
            if heir and wanted and not has_it:
                directing.reassign.run(act, message.id, Reassign(to=heir.name, recipient=name, reason=why))
            elif message.kind == "task":
                directing.cancel.run(act, message.id, Direct(recipient=delivery.recipient, reason=why))
            else:
                transitions.withdraw(act, delivery, why)
        except PostbellError as error:
            raise _kept(name, message.id, error) from None


def _leave_schedule(act: Act, schedule: ScheduleRow, name: str, heir: MemberRow | None, steward: str | None) -> None:
    """Without an heir, only a schedule that has other recipients goes on: none may lose an approval or a review."""

    def passed_on(names: list[str]) -> list[str]:
        kept = (each if each != name else heir.name if heir else None for each in names)
        return [*dict.fromkeys(filter(None, kept))]

    options, to = msgspec.json.decode(schedule.options), passed_on(names_in(schedule.recipients))
    if not to or (heir is None and name in (schedule.sender, options.get("approve"), *options.get("review", ()))):
        schedules.remove_schedule.run(act, schedule.id)
        return
    try:
        if heir and options.get("approve") == name:
            options["approve"] = approvals.drafted(act, heir.name).person
        options["review"] = reviewers.for_new_task(act, passed_on(options.get("review", [])), addressed(act, to))
    except PostbellError as error:
        raise _kept(name, schedule.id, error) from None
    sender = steward if schedule.sender == name else schedule.sender
    act.tx.update(schedule, sender=sender, recipients=to_json(to), options=to_json(options))
    act.record(Action.SCHEDULE_EDIT, id=schedule.id, sender=sender, to=to)


def _kept(name: str, obstacle: str, error: PostbellError) -> Conflict:
    return Conflict(f"{name} was not removed, and nothing has changed, because of {obstacle}. {error.detail}")


def _sessions_of(act: Act, name: str) -> list[SessionRow]:
    return act.tx.select(SessionRow, f"WHERE member = :name AND {_LIVE} ORDER BY created_at", name=name, now=act.now)


def _schedules_naming(act: Act, name: str) -> list[ScheduleRow]:
    def named(schedule: ScheduleRow) -> list[str | None]:
        options = msgspec.json.decode(schedule.options)
        return [schedule.sender, *names_in(schedule.recipients), options.get("approve"), *options.get("review", ())]

    return [schedule for schedule in act.tx.select(ScheduleRow, "ORDER BY id") if name in named(schedule)]

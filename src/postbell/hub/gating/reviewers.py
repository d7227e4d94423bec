"""Who must review a task, and who may. No road round this may be open to its author."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from posixpath import normpath

from postbell.hub.core.members import OWNER, active_member, answerable_for, pools
from postbell.hub.core.operation import Act, to_json
from postbell.hub.core.views import names_in
from postbell.hub.mail import gates
from postbell.hub.mail.messages import deliveries_of, is_recipient
from postbell.hub.states.breakers import spec_of
from postbell.store.tables.mail import DeliveryRow, MessageRow
from postbell.store.tables.members import MemberRow
from postbell.store.tables.reviews import ReviewersRow, ReviewRow
from postbell.store.tables.runs import AgentRow, RunRow
from postbell.wire.base import fold_name
from postbell.wire.errors import Conflict, Forbidden, Invalid
from postbell.wire.runner_protocol import AgentSpec

_NO_SPEC = AgentSpec("none")


def spec(act: Act, name: str) -> AgentSpec:
    agent = act.tx.get(AgentRow, name)
    return (spec_of(agent) if agent else None) or _NO_SPEC


def for_new_task(
    act: Act, named: Sequence[str], recipients: Sequence[MemberRow], inherited: Callable[[], list[str]] | None = None
) -> list[str]:
    """The reviewers to store with it. `inherited` answers as `of_open_work`, for a caller that remembers it."""
    members = [active_member(act, name) for name in named]
    if bridge := next((member for member in members if member.kind == "bridge"), None):
        raise Invalid(f"{bridge.name} is a bridge, and cannot review. Name a checker, an agent, a pool or a person.")
    names, to = [member.name for member in members], [member.name for member in recipients]
    if _could_pass_its_own_work_on(act, names, recipients):
        own = inherited() if inherited else of_open_work(act)
        names += [name for name in own if name not in to or _can_review_itself(act, name)]
    for name in to:
        require_no_checker(act, name)
        if name in names and not _can_review_itself(act, name):
            raise Invalid(f"{name} cannot review its own work. Name another reviewer.", "own_review")
        if len(to) > 1 and (names or spec(act, name).review):
            raise Invalid(f"A task with reviewers has one recipient, and {name}'s is reviewed. Send one to each.")
    return [*dict.fromkeys(names)]


def keep(act: Act, seq: int, names: Sequence[str]) -> None:
    if names:
        act.tx.insert(ReviewersRow, seq=seq, names=to_json(names))


def of_task(act: Act, seq: int) -> list[str]:
    """In order. An agent's own reviewers stay on a task that leaves it, and a checker that lands comes last."""
    if act.tx.get(ReviewRow, seq):
        return []
    names = names_in(row.names) if (row := act.tx.get(ReviewersRow, seq)) else []
    for recipient in act.tx.column("SELECT recipient FROM deliveries WHERE seq = :seq ORDER BY recipient", seq=seq):
        names += map(fold_name, spec(act, recipient).review)
    return sorted(dict.fromkeys(names), key=lambda name: _lands(act, name))


def with_protection(act: Act, task: MessageRow, names: list[str], changed: Sequence[str]) -> list[str]:
    """A change to what a checker protects could defeat the check, so a person sees it before it lands."""
    globs = {glob for name in names for each in _specs(act, name) for rule in each.protect for glob in _globs(rule)}
    touched = any(fnmatchcase(f"/{path}/", glob) for glob in globs for path in changed)
    if not touched or any(_is_person(act, name) for name in names):
        return names
    return sorted([*names, stand_in(act, task).name], key=lambda name: _lands(act, name))


def stand_in(act: Act, task: MessageRow) -> MemberRow:
    """The person to ask when no reviewer is named, or the one named cannot be."""
    sender = answerable_for(act, task.sender)
    admins = act.tx.select(MemberRow, "WHERE admin ORDER BY created_at")
    people = (each for each in (sender, *admins) if each and each.kind == "human")
    return next((each for each in people if not is_recipient(act, each.name, task.seq)), act.tx.need(MemberRow, OWNER))


def may_hold(act: Act, seq: int, name: str) -> bool:
    """Whether `name` may be given the message `seq`. Nobody is on both sides of a review."""
    if review := act.tx.get(ReviewRow, seq):
        return name in pools(act) or not is_recipient(act, name, review.task)
    if name in pools(act):  # It asks again for each of its agents.
        return True
    reviewed = "SELECT 1 FROM gates g CROSS JOIN messages m CROSS JOIN deliveries d WHERE g.seq = :seq "
    reviewed += "AND g.kind = 'review' AND m.id = g.target AND d.seq = m.seq AND d.recipient = :name LIMIT 1"
    return not (spec(act, name).checks or name in of_task(act, seq) or act.tx.value(reviewed, seq=seq, name=name))


def before_reassign(act: Act, old: DeliveryRow, to: MemberRow) -> None:
    """An agent that takes a task for itself brings its reviewers along, as when it sends itself one."""
    review = act.tx.get(ReviewRow, old.seq)
    if review is None and old.kind == "task":
        require_no_checker(act, to.name)
    if old.kind == "task" and not may_hold(act, old.seq, to.name):
        raise Conflict(
            f"{to.name} would both do and review the same work, so {old.message} cannot go there. Name someone else.",
            "own_review",
        )
    if review is None and old.kind == "task" and _could_pass_its_own_work_on(act, [], [to]):
        row = act.tx.get(ReviewersRow, old.seq) or act.tx.insert(ReviewersRow, seq=old.seq)
        act.tx.update(row, names=to_json([*dict.fromkeys([*names_in(row.names), *of_open_work(act)])]))
    if review and not act.caller.admin and is_recipient(act, act.caller.member, review.task):
        raise Forbidden(f"{old.message} reviews your own work, so you cannot choose who does it. Ask an admin.")
    if review and not _is_person(act):
        _require_an_agent_may_move(act, review, old, to)


def require_current(act: Act, review_message: MessageRow) -> None:
    """Before a review is reopened or reassigned: the very work that it is about must still be waiting for it."""
    if review := act.tx.get(ReviewRow, review_message.seq):
        own = gates.shut(gates.of_task(act, review.task), review.author, started=True)
        if review_message.id not in (gate.target for gate in own):
            task = act.tx.need(MessageRow, review.task).id
            raise Conflict(f"{review_message.id} is a review that is over. To change that, reopen {task}.", "closed")


def require_no_checker(act: Act, name: str) -> None:
    if spec(act, name).checks:
        raise Invalid(f"{name} is a checker, and takes only reviews. Use `--review {name}` on a task for someone else.")


def _require_an_agent_may_move(act: Act, review: ReviewRow, old: DeliveryRow, to: MemberRow) -> None:
    """It may replace a reviewer of its own choosing, but not one that was put over it or over the author."""
    if any(each.checks for name in (old.recipient, to.name) for each in _specs(act, name)):
        raise Forbidden(f"Only a person can move {old.message} to or from a checker. Reopen it, or ask an admin.")
    asked = {delivery.recipient for delivery in deliveries_of(act, old.seq)}
    holders = (delivery.recipient for delivery in deliveries_of(act, review.task))
    imposed = {*of_open_work(act), *(fold_name(name) for holder in holders for name in spec(act, holder).review)}
    if (kept := sorted(asked & imposed)) and not _is_person(act, to.name):
        raise Forbidden(
            f"You did not choose {kept[0]} as a reviewer, so you can pass {old.message} only to a person. "
            "Do that, reopen it, or ask an admin."
        )


def _could_pass_its_own_work_on(act: Act, names: Sequence[str], recipients: Sequence[MemberRow]) -> bool:
    """To itself, directly or through a pool, or to a checker that would land it."""
    if act.tx.need(MemberRow, act.caller.member).kind != "agent":
        return False
    to_itself = any(act.caller.member in (each.name, *pools(act).get(each.name, ())) for each in recipients)
    theirs = (fold_name(name) for to in recipients for each in _specs(act, to.name) for name in each.review)
    return to_itself or any(_lands(act, name) for name in (*names, *theirs))


def of_open_work(act: Act) -> list[str]:
    """A run's lead counts even if the run has just failed it."""
    holding = "SELECT seq FROM deliveries WHERE recipient = :me AND closed_at IS NULL AND kind = 'task' LIMIT 200"
    tasks = [*act.tx.column(holding, me=act.caller.member)]
    if act.caller.run and (lead := act.tx.need(RunRow, act.caller.run).lead):
        tasks += act.tx.column("SELECT seq FROM messages WHERE id = :id", id=lead)
    return [name for seq in dict.fromkeys(tasks) for name in of_task(act, seq)]


def _specs(act: Act, name: str) -> list[AgentSpec]:
    """Of whoever may end up with what is sent to this name."""
    return [spec(act, each) for each in pools(act).get(name, [name])]


def _lands(act: Act, name: str) -> bool:
    return any(each.lands for each in _specs(act, name))


def _can_review_itself(act: Act, name: str) -> bool:
    return len(pools(act).get(name, ())) > 1


def _globs(pattern: str) -> set[str]:
    """For a path between slashes. A pattern matches at any depth, a folder covers all in it, and ** may be nothing."""
    glob = f"*/{normpath(pattern).strip('/')}/*"
    return {glob, glob.replace("/**/", "/")}


def _is_person(act: Act, name: str | None = None) -> bool:
    member = act.tx.get(MemberRow, name or act.caller.member)
    return member is not None and member.kind == "human"

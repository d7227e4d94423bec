"""The hub's bots, and linking a chat account to a person. A linked account acts through a main session of its own."""

import secrets

import msgspec

from postbell.hub.alerts import addresses, alerts, outbox, rooms
from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Caller, Capability
from postbell.hub.core.ids import fold_id, token_hash
from postbell.hub.core.members import active_member, self_unless_admin
from postbell.hub.core.operation import Act, reads, to_json, writes
from postbell.hub.core.views import when
from postbell.hub.sessions import sessions
from postbell.store.tables.audit import FactRow
from postbell.store.tables.chats import BotRow, ChatCodeRow, ChatLinkRow
from postbell.store.tables.members import MemberRow, SessionRow
from postbell.wire.base import Page, clip
from postbell.wire.chats import AddChat, Chat, ChatCode, Whose
from postbell.wire.errors import Conflict, Invalid, NotFound

TOPIC = "chats"
CODE_SECS = 15 * 60

_PLACE = "chat place "


@writes(Capability.ADMINISTER, name="chat_add")
def add_chat(act: Act, request: AddChat, name: str) -> Chat:
    """For tokens that the service has just accepted as those of the bot `name`. New tokens keep its links."""
    if (old := act.tx.get(BotRow, request.service)) and old.name != name:
        raise Conflict(f"This hub's bot there is {old.name}. Run `postbell chat remove {old.service}` first.")
    bot = act.tx.put(BotRow, request.service, name=name, sealed=addresses.seal(act, to_json(request)))
    act.record(Action.CHAT_ADD, service=bot.service, bot=name)
    note_health(act, bot.service, None)
    act.tx.topics.add(TOPIC)
    return _view(act, bot)


@reads(Capability.OVERSEE, name="chat_list")
def list_chats(act: Act) -> Page[Chat]:
    return Page([_view(act, bot) for bot in act.tx.select(BotRow, "ORDER BY service")])


@writes(Capability.ADMINISTER, name="chat_remove")
def remove_chat(act: Act, service: str) -> Chat:
    """What was waiting for it goes to people's other channels."""
    removed = _view(act, bot := _find(act, service))
    _end_links(act, "its bot was removed", "service = :service", service=bot.service)
    # Another bot would number its posts afresh.
    act.tx.execute("DELETE FROM chat_posts WHERE channel LIKE :its", its=f"{rooms.BOT}{bot.service} %")
    act.tx.execute("DELETE FROM facts WHERE name = :name", name=_PLACE + bot.service)
    act.tx.delete(bot)
    act.record(Action.CHAT_REMOVE, service=bot.service, bot=bot.name)
    note_health(act, bot.service, None)
    act.tx.topics.add(TOPIC)
    return removed


@writes(Capability.OPEN_SESSION, name="chat_link", secret=True)
def make_code(act: Act, request: Whose) -> ChatCode:
    person = self_unless_admin(act, request.person)
    if active_member(act, person).kind != "human":
        raise Invalid(f"Only people link a chat account, and {person} is not one.", "not_human")
    if not (bots := {bot.service: bot.name for bot in act.tx.select(BotRow)}):
        raise Conflict("This hub has no bot. An admin adds one with `postbell chat add telegram` or `slack`.")
    act.tx.execute("DELETE FROM chat_codes WHERE expires_at <= :now", now=act.now)
    code, until = secrets.token_hex(8), act.now + CODE_SECS
    act.tx.insert(ChatCodeRow, code_hash=token_hash(code), person=person, maker=act.caller.session, expires_at=until)
    return ChatCode(code, person, when(until), bots)


@writes(Capability.OPEN_SESSION, name="chat_unlink")
def unlink(act: Act, service: str, request: Whose) -> Chat:
    bot, person = _find(act, service), self_unless_admin(act, request.person)
    if person not in _view(act, bot).people:
        raise NotFound(f"{person} has no linked account on {bot.service}. `postbell chat list` shows who has.")
    theirs = "service = :service AND person = :person"
    _end_links(act, f"{act.caller.member} unlinked it", theirs, service=bot.service, person=person)
    return _view(act, bot)


def link(act: Act, room: rooms.Room, account: str, code: str, welcome: str) -> None:
    """A wrong code gets no answer. One that a group has seen is spent, and links nobody."""
    if (row := act.tx.get(ChatCodeRow, token_hash(fold_id(code)))) is None:
        return
    act.tx.delete(row)
    maker = act.tx.need(SessionRow, row.maker)
    if row.expires_at <= act.now or maker.ended_at is not None or not room.private:
        return
    act = act.by(sessions.caller_of(act, maker))
    # Since the code was made, its person may have left, or its maker may have stopped being an admin.
    if act.tx.need(MemberRow, row.person).removed_at is not None or not (
        act.caller.admin or maker.member == row.person
    ):
        return
    whose = {"service": room.service, "account": account}
    _end_links(act, "it was linked again", "service = :service AND account = :account", **whose)
    alerts.repeat_unheard(act)
    seconds = sessions.within_own_life(act, None)
    session, _ = sessions.create_session(act, row.person, "main", ttl_seconds=seconds, opened_by=maker.opened_by)
    act.tx.insert(ChatLinkRow, **whose, person=row.person, channel=room.channel, session=session.id, maker=maker.id)
    act.record(Action.CHAT_LINK, recipient=row.person, id=session.id, service=room.service, account=account)
    outbox.post(act, room.channel, row.person, f"You are linked as {row.person}.", welcome, rooms.Post())


def caller_for(act: Act, service: str, account: str) -> Caller | None:
    for one in rooms.links(act):
        if (one.service, one.account) == (service, account):
            return sessions.caller_of(act, act.tx.need(SessionRow, one.session))
    return None


def credentials(act: Act) -> dict[str, AddChat]:
    """For the hub's own use, and never part of an answer."""
    return {
        bot.service: msgspec.json.decode(addresses.unseal(act, bot.sealed), type=AddChat)
        for bot in act.tx.select(BotRow)
    }


def place(act: Act, service: str) -> str | None:
    """That of the latest update that was dealt with."""
    fact = act.tx.get(FactRow, _PLACE + service)
    return fact.value if fact else None


def note_place(act: Act, service: str, reached: str) -> None:
    act.tx.put(FactRow, _PLACE + service, value=max(reached, place(act, service) or ""))


def note_health(act: Act, service: str, problem: str | None) -> None:
    if problem is None:
        alerts.end_alert(act, f"chat {service}")
    else:
        remedy = f"The hub keeps trying. If its token has changed, run `postbell chat add {service}` again."
        alerts.raise_alert(act, f"chat {service}", "outbox", f"The bot cannot listen on {service}: {problem}.", remedy)


def _end_links(act: Act, cause: str, condition: str, **params: str) -> None:
    for one in act.tx.select(ChatLinkRow, f"WHERE {condition}", **params):
        sessions.end_session(act, one.session, cause)
        act.tx.delete(one)


def _find(act: Act, service: str) -> BotRow:
    if bot := act.tx.get(BotRow, fold_id(service)):
        return bot
    raise NotFound(f"This hub has no bot on {clip(service, 20)!r}. `postbell chat list` shows its bots.")


def _view(act: Act, bot: BotRow) -> Chat:
    people = [*dict.fromkeys(one.person for one in rooms.links(act) if one.service == bot.service)]
    trouble = "SELECT text FROM alerts WHERE cause = :cause AND ended_at IS NULL"
    return Chat(bot.service, bot.name, people, act.tx.value(trouble, cause=f"chat {bot.service}"))

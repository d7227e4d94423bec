"""What an update asks for. Each command is one operation, so it commits together with the bot's answer."""

import re
from collections.abc import Callable

from postbell.hub.alerts.rooms import Post
from postbell.hub.chat import buttons
from postbell.hub.chat.updates import Update, answer, answer_privately, note_origin, parent_of
from postbell.hub.core.actions import Action
from postbell.hub.core.capabilities import Capability
from postbell.hub.core.members import find_member
from postbell.hub.core.operation import Act, Operation, reads, writes
from postbell.hub.gating import approvals
from postbell.hub.mail.messages import find_message, get_message
from postbell.hub.overview import digest, status
from postbell.hub.runs import stopping
from postbell.hub.states import stops
from postbell.hub.work import directing, sending
from postbell.store.tables.mail import DeliveryRow
from postbell.wire.base import clip, parse
from postbell.wire.digest import DigestQuery, in_words
from postbell.wire.errors import Conflict, Invalid
from postbell.wire.mail import Direct, Send
from postbell.wire.runs import StopRun

HELP = """task NAME TEXT: assign a task, with any file that you attach
status: the agents, and what waits for you
digest: what happened in the last 24 hours
cancel ID: cancel a task that you sent, and stop its run
stop NAME: stop that agent's run, if you are an admin
To answer a message of mine, reply to it."""

_SUBJECT_CHARS = 120
_LISTED = 20

Command = Operation[[Update], None]


def _command(capability: Capability, name: str) -> Callable[[Callable[[Act, Update], str | None]], Command]:
    """The function returns the id of the message that it acted on, under which the audit then names the chat."""

    def declare(work: Callable[[Act, Update], str | None]) -> Command:
        def run(act: Act, update: Update) -> None:
            about = get_message(act, message_id) if (message_id := work(act, update)) else None
            place = {"service": update.room.service, "chat": update.room.id, "account": update.account}
            act.record(Action.CHAT, about, recipient=None, seals=(), command=update.button or name, **place)

        return writes(capability, name=name)(run)

    return declare


def words(text: str) -> tuple[str, str]:
    """The first word, folded and without Telegram's slash and @bot, and the rest."""
    first, rest, *_ = [*text.split(maxsplit=1), "", ""]
    return re.sub(r"^/|@\w+$", "", first).lower(), rest


@_command(Capability.SEND, "send")
def _assign(act: Act, update: Update) -> str:
    name, text, *_ = [*words(update.text)[1].split(maxsplit=1), "", ""]
    if not text:
        raise Invalid("Nothing was sent. Name who does it, and then what: task li Count the stock")
    subject = clip(text.splitlines()[0], _SUBJECT_CHARS)
    return _send(act, update, to=[name.rstrip(":,") or name], subject=subject, body="" if text == subject else text)


@_command(Capability.SEND, "reply")
def _reply(act: Act, update: Update) -> str:
    if (post := parent_of(act, update)) is None or not (update.text or update.attachments):
        raise Invalid("Nothing was sent. Reply with text or a file.")
    if post.awaits:
        return buttons.decide(act, update, post, post.awaits)
    return _send(act, update, reply_to=post.message, body=update.text)


def _send(act: Act, update: Update, **fields: object) -> str:
    request = parse(Send, {**fields, "attachments": update.attachments})
    sent = sending.send.run(act, request)
    note_origin(act, update, sent.id)
    undecided = approvals.still_unanswered(act, find_message(act, request.reply_to)) if request.reply_to else []
    lines = [f"Sent {sent.id} to {', '.join(sent.to) or 'its thread'}."]
    lines += ["A reply neither grants nor refuses it. Use its buttons."] if undecided else []
    warnings = [warning for warning in sent.warnings if warning not in undecided]
    if update.room.private:
        lines += warnings
    elif warnings:
        answer_privately(act, update, "\n".join(lines + warnings))
    answer(act, update, "\n".join(lines), Post(request.reply_to or sent.id))
    return sent.id


@_command(Capability.WORK, "press")
def _press(act: Act, update: Update) -> str:
    return buttons.press(act, update, parent_of(act, update))


@_command(directing.cancel.capability, "cancel")
def _cancel(act: Act, update: Update) -> str:
    message_id, reason = words(words(update.text)[1])
    if not message_id:
        raise Invalid("Nothing was cancelled. Name the task by its id: cancel k7f2qabc")
    cancelled = directing.cancel.run(act, message_id, parse(Direct, {"reason": reason or None}))
    answer_privately(act, update, f"Cancelled {cancelled.message}. That stops any run that has only this to do.")
    return cancelled.message


@_command(stopping.stop_run.capability, "run_stop")
def _stop(act: Act, update: Update) -> None:
    if not (name := words(update.text)[1]):
        raise Invalid("Nothing was stopped. Name the agent: stop li")
    agent = find_member(act, name).name
    if not (running := stops.running(act, agent)):
        raise Conflict(f"{agent} has no run going, so nothing was stopped.")
    for run in running:
        stopping.stop_run.run(act, run.id, StopRun())
    answer(act, update, f"Stopping {', '.join(run.id for run in running)}. What {agent} was working on is set aside.")


@_command(Capability.OVERSEE, "status")
def _status(act: Act, update: Update) -> None:
    team = status.status.run(act, "sqlite")  # The store is not among what is said.
    lines = [f"{agent.name}: {agent.condition.replace('_', ' ')}, {agent.backlog} open" for agent in team.agents]
    mine = "WHERE recipient = :me AND closed_at IS NULL AND starts_at <= :now ORDER BY rank, seq LIMIT 1000"
    waiting = act.tx.select(DeliveryRow, mine, me=act.caller.member, now=act.now)
    lines += ["", f"Waiting for you: {len(waiting) or 'nothing'}"]
    lines += [f"{one.message} {find_message(act, one.message).subject}" for one in waiting[:_LISTED]]
    answer_privately(act, update, "\n".join([*lines, "", *team.warnings]).strip())


@_command(Capability.OVERSEE, "digest")
def _digest(act: Act, update: Update) -> None:
    found = digest.digest.run(act, DigestQuery())
    sections = ["\n".join([f"{heading}:", *lines]) for heading, lines in in_words(found, _LISTED).items()]
    answer_privately(act, update, "\n\n".join([found.headline, *sections]))


@_command(Capability.IDENTIFY, "help")
def _help(act: Act, update: Update) -> None:
    asked = words(update.text)[0] in ("help", "start")
    answer(act, update, HELP if asked else f"Nothing was sent. This is what I understand:\n\n{HELP}")


_BY_WORD = {"task": _assign, "cancel": _cancel, "stop": _stop, "status": _status, "digest": _digest, "help": _help}


@reads(Capability.IDENTIFY, name="chat")
def interpret(act: Act, update: Update) -> Command:
    """A reply that happens to begin with "stop" or "task" is still a reply."""
    if update.button:
        return _press
    command = _BY_WORD.get(words(update.text)[0])
    if parent_of(act, update) and not (command and update.text.startswith("/")):
        return _reply
    return command or _help


def takes_files(command: Command) -> bool:
    return command in (_assign, _reply)


@writes(Capability.IDENTIFY, name="chat")
def tell_refusal(act: Act, update: Update, reason: str) -> None:
    answer_privately(act, update, reason)

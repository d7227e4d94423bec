"""`send` and `reply`."""

from datetime import UTC, datetime
from typing import Any

import click

from postbell.cli import options
from postbell.cli.completion import member_names, message_ids
from postbell.cli.inputs import read_body, split_commas, upload
from postbell.cli.output import emit, wants_json, warn
from postbell.cli.times import stamp, when
from postbell.client import Client
from postbell.wire.errors import Invalid
from postbell.wire.mail import MessageKind, Sent

_idempotency_key = click.option(
    "--idempotency-key", metavar="KEY", help="Repeating the command with the same key sends nothing more."
)
_quiet = click.option("-q", "--quiet", is_flag=True, help="Print only the new message's id.")


@click.command()
@click.argument("to", shell_complete=member_names)
@click.argument("subject")
@options.body
@options.priority
@click.option("--due", type=when(end_of_day=True), help="When it is overdue; by default, a day after it can start.")
@click.option("--at", type=when(), help="Keep it out of the inbox until then.")
@click.option("--note/--task", default=None, help="A note informs; a task, the default, asks for work.")
@click.option(
    "--after", multiple=True, metavar="ID", shell_complete=message_ids, help="Start if this succeeds; repeatable."
)
@click.option(
    "--after-end", multiple=True, metavar="ID", shell_complete=message_ids, help="Start however this ends; repeatable."
)
@click.option("--part-of", metavar="ID", shell_complete=message_ids, help="Make it a part of this goal.")
@options.task_terms
@options.attach
@click.option("--reply-to", metavar="ID", shell_complete=message_ids, help="Join that thread, as a note unless --task.")
@_idempotency_key
@_quiet
def send(
    to: str,
    subject: str,
    body: str | None,
    body_file: str | None,
    note: bool | None,
    after: tuple[str, ...],
    after_end: tuple[str, ...],
    review: tuple[str, ...],
    attach: tuple[str, ...],
    no_notify: bool,
    quiet: bool,
    **as_given: Any,
) -> None:
    """Send a task or a note. TO is a name, or several with commas.

    \b
      postbell send li "Summarise orders.csv" --due friday --expect summary.md
      git log -5 | postbell send li,harvey "What changed today" --note --body-file -
      postbell send bob "Check the backups" --at "tomorrow 9am"
    """
    if not (recipients := split_commas(to)):
        raise Invalid("TO names nobody. Give a member's name; `postbell member list` shows them.")
    client = Client()
    kind: MessageKind | None = None if note is None else "note" if note else "task"
    sent = client.send(
        recipients,
        subject,
        read_body(body, body_file, attach),
        kind=kind,
        after=split_commas(*after),
        after_end=split_commas(*after_end),
        review=split_commas(*review),
        attachments=upload(client, attach, key=as_given["idempotency_key"]),
        notify=not no_notify,
        **as_given,
    )
    _confirm(sent, quiet, as_given["at"])


@click.command()
@options.message_id
@click.argument("text", required=False)
@options.body
@options.attach
@_idempotency_key
@_quiet
def reply(
    id: str,
    text: str | None,
    body: str | None,
    body_file: str | None,
    attach: tuple[str, ...],
    idempotency_key: str | None,
    quiet: bool,
) -> None:
    """Answer a message with a note to its other side. A reply does not finish a task: `done` does."""
    client = Client()
    answer = read_body(options.either(text, body, "--body"), body_file, attach)
    if not answer.strip() and not attach:
        raise Invalid(f'The reply is empty. Give its text: postbell reply {id} "…"')
    attachments = upload(client, attach, key=idempotency_key)
    _confirm(client.reply(id, answer, attachments=attachments, idempotency_key=idempotency_key), quiet)


def _confirm(sent: Sent, quiet: bool, at: datetime | None = None) -> None:
    where = f"to {', '.join(sent.to)}" if sent.to else "to the thread; nobody is rung"
    arrival = stamp(at) if at and at > datetime.now(UTC) else "now, as that time has passed"
    emit(sent, sent.id if quiet else f"Sent {sent.id} {where}." + (f" It arrives {arrival}." if at else ""))
    if not wants_json():
        for warning in sent.warnings:
            warn(warning)

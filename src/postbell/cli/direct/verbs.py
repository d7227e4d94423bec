"""What a sender does with mail that is out."""

from datetime import datetime

import click

from postbell.cli import options
from postbell.cli.completion import member_names, message_ids
from postbell.cli.inputs import required_text
from postbell.cli.output import emit
from postbell.cli.times import stamp, when
from postbell.client import Client
from postbell.wire.mail import PRIORITIES, Delivery, Priority

_recipient = options.member("--recipient", "Whose delivery, where the message has several.")
_reason = click.option("--reason", help="Why. The other side sees it.")


@click.command()
@options.message_id
@_recipient
@_reason
def cancel(id: str, recipient: str | None, reason: str | None) -> None:
    """Withdraw a message that you sent. An admin may cancel any. A goal's open parts are cancelled with it."""
    delivery = Client().cancel(id, recipient=recipient, reason=reason)
    emit(delivery, f"Cancelled {delivery.message} for {delivery.to}.")


@click.command()
@options.message_id
@_recipient
@_reason
def reopen(id: str, recipient: str | None, reason: str | None) -> None:
    """Send closed work back to its recipient for another attempt."""
    delivery = Client().reopen(id, recipient=recipient, reason=reason)
    emit(delivery, f"Reopened {delivery.message} for {delivery.to}, as attempt {delivery.attempt}.{_waits(delivery)}")


@click.command()
@options.message_id
@click.argument("name", metavar="TO", required=False, shell_complete=member_names)
@options.member("--to", "The same as TO.")
@_recipient
@_reason
def reassign(id: str, name: str | None, to: str | None, recipient: str | None, reason: str | None) -> None:
    """Take a message from its recipient and hand it to TO. A recipient may hand over its own task."""
    if not (to := options.either(name, to, "--to")):
        raise click.UsageError("The new recipient is missing. Give their name after the id.")
    delivery = Client().reassign(id, to, recipient=recipient, reason=reason)
    emit(delivery, f"Reassigned {delivery.message} to {delivery.to}.{_waits(delivery)}")


@click.command()
@options.message_id
@click.argument("text", metavar="REASON", required=False)
@click.option("--on", required=True, metavar="ID", shell_complete=message_ids, help="What it need no longer wait for.")
@click.option("--reason", help="The same as REASON.")
def waive(id: str, text: str | None, on: str, reason: str | None) -> None:
    """Let a task that you sent go on without something that it waits for. Only a person can waive an approval."""
    task = Client().waive(id, on, required_text(text, reason, "--reason"))
    waiting = ", ".join(dict.fromkeys(target for delivery in task.deliveries for target in delivery.waiting_on))
    emit(task, f"Waived {on} for {task.id}. " + (f"It still waits for {waiting}." if waiting else "It can go on."))


@click.command()
@options.message_id
@click.option("-p", "--priority", type=click.Choice(PRIORITIES, case_sensitive=False))
@click.option("--due", type=when(end_of_day=True), help="When it is overdue.")
def edit(id: str, priority: Priority | None, due: datetime | None) -> None:
    """Change the priority or due time of an open task that you sent."""
    task = Client().edit(id, priority=priority, due=due)
    emit(task, f"{task.id} has {task.priority} priority" + (f", and is due {stamp(task.due)}." if due else "."))


def _waits(delivery: Delivery) -> str:
    return f" {delivery.reason}" if delivery.state == "blocked" else ""

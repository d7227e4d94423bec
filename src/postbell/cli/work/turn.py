"""The ends of an agent's turn: `wait` for one, `resume` in one, and `report` from a heartbeat."""

import math
import time

import click

from postbell.cli import options
from postbell.cli.inputs import read_text
from postbell.cli.mail.lists import item_table
from postbell.cli.output import emit, hint, plural, say, warn
from postbell.cli.times import duration
from postbell.client import Client
from postbell.wire.errors import Unavailable
from postbell.wire.mail import Ring

# Long, because each new poll is a synced write. One that a proxy cuts short is simply made again.
_POLL_SECS = 300
_RETRY_SECS = 1


@click.command()
@click.option("--timeout", type=duration, help="Give up after this long, printing nothing. By default, never.")
def wait(timeout: float | None) -> None:
    """Hold your main seat until the doorbell rings, then list what it rang for.

    A ring moves no mail: answer it with claim, done, block or fail, or it rings again.
    """
    client = Client()
    client.whoami()  # A wrong address must fail now, and not pass for a hub that is restarting.
    ring = _next_ring(time.monotonic() + (math.inf if timeout is None else timeout))
    emit(ring, lambda: _rung_for(client, ring))


def _next_ring(deadline: float) -> Ring:
    client = Client(retries=0)  # Its own retries would ask for the whole time again, and overrun the deadline.
    warned_at = -math.inf
    while True:
        asked_at = time.monotonic()
        try:
            ring = client.wait(min(max(deadline - asked_at, 0), _POLL_SECS))
        except Unavailable as error:
            if time.monotonic() >= deadline:
                raise
            # A poll that was held and then cut is a proxy's routine. One that fails at once is an outage.
            if time.monotonic() - asked_at < _RETRY_SECS and asked_at - warned_at > _POLL_SECS:
                warned_at = asked_at
                warn(f"{error.detail} Still waiting.")
            time.sleep(_RETRY_SECS)
            continue
        if ring.messages or time.monotonic() >= deadline:
            return ring


def _rung_for(client: Client, ring: Ring) -> None:
    if not ring.messages:
        hint("The doorbell did not ring.")
        return
    items = [item for item in client.inbox().items if item.id in ring.messages]
    item_table(items, without="to")
    if (unlisted := max(ring.count, len(ring.messages)) - len(items)) > 0:
        say(f"It rang for {plural(unlisted, 'other message')} too. See `postbell inbox --limit 1000`.")


@click.command()
@options.member("--member", "Another member's work; admins only.")
def resume(member: str | None) -> None:
    """Show what you have claimed and its next step, what waits, what you delegated, and your running jobs."""
    from postbell.workspace.current import render

    work = Client().resume(member)
    emit(work, lambda: say(render(work).rstrip()))


@click.command()
@click.argument("words", nargs=-1, metavar="KEY TEXT")
@click.option("--key", help="The same as KEY.")
@click.option("--text", help="The same as TEXT; - reads it from stdin.")
@click.option("--urgent", is_flag=True, help="Tell a person too, if the main session cannot take it at once.")
def report(words: tuple[str, ...], key: str | None, text: str | None, urgent: bool) -> None:
    """File a finding for your main session. Repeats under one KEY raise the count of one note.

    \b
      postbell report disk-full "/data is 97% full"
    """
    from postbell.runner.redaction import inherited

    rest = list(words)
    key = key or (rest.pop(0) if rest else None)
    finding = options.either(" ".join(rest) or None, text, "--text")
    if not key or not finding:
        raise click.UsageError('A report needs a key and a text, like: postbell report disk-full "/data is full".')
    redact = inherited().redact  # A finding is often a program's error, and an urgent one goes on to chat.
    filed = Client().report(redact(key), redact(read_text(finding, None) or ""), urgent=urgent)
    emit(filed, f"Reported in note {filed.id}" + (f", {filed.count} times so far." if filed.count > 1 else "."))

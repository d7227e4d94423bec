"""Arguments and options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from postbell.cli.completion import member_names, message_ids
from postbell.wire.base import MAX_PAGE
from postbell.wire.bridges import DateOrder
from postbell.wire.mail import PRIORITIES

F = TypeVar("F", bound=Callable[..., Any])

message_id = click.argument("id", shell_complete=message_ids)
attach = click.option("--attach", multiple=True, type=click.Path(), metavar="FILE", help="Attach a file; repeatable.")
priority = click.option(
    "-p", "--priority", type=click.Choice(PRIORITIES, case_sensitive=False), default="normal", show_default=True
)
body_file = click.option("--body-file", type=click.Path(), metavar="FILE", help="Read the text from FILE; - is stdin.")
day_first = click.option("--day-first/--month-first", default=None, help="Read 03/04/2027 as 3 April, or as March 4.")


def date_order(day_first: bool | None) -> DateOrder | None:
    return None if day_first is None else "day-first" if day_first else "month-first"


def member(flag: str, help: str) -> Callable[[F], F]:
    return click.option(flag, metavar="NAME", shell_complete=member_names, help=help)


def choice(flag: str, values: tuple[str, ...], help: str) -> Callable[[F], F]:
    return click.option(flag, type=click.Choice(values, case_sensitive=False), help=help)


def body(command: F) -> F:
    """Adds `body` and `body_file`, for `inputs.read_text`."""
    return click.option("-b", "--body", help="The text, in Markdown.")(body_file(command))


def paging(command: F) -> F:
    """Adds `limit` and `cursor`."""
    cursor = click.option("--cursor", metavar="CURSOR", help="Go on from an earlier page.")
    limit = click.option(
        "-n", "--limit", type=click.IntRange(1, MAX_PAGE), default=50, metavar="N", help="Most to list; 50 by default."
    )
    return limit(cursor(command))


def either(argument: str | None, option: str | None, flag: str) -> str | None:
    """A value that people give as an argument, and scripts under its name in the API."""
    if argument is not None and option is not None:
        raise click.UsageError(f"{flag} was also given as an argument. Give it once, in quotes if it has spaces.")
    return option if argument is None else argument


def required(argument: str | None, option: str | None, flag: str) -> str:
    if not (value := either(argument, option, flag)):
        raise click.UsageError(f"The {flag.lstrip('-')} is missing. Give it as an argument, or with {flag}.")
    return value

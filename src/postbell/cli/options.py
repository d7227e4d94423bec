"""Arguments and options that several commands share."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import click

from postbell.cli.completion import member_names, message_ids
from postbell.wire.base import MAX_PAGE
from postbell.wire.mail import PRIORITIES

F = TypeVar("F", bound=Callable[..., Any])

FOLDER = click.Path(file_okay=False, path_type=Path)

home = click.option(
    "--home", type=FOLDER, help="Where Postbell keeps its files.  [default: POSTBELL_HOME, else ~/.postbell]"
)
message_id = click.argument("id", shell_complete=message_ids)
attach = click.option("--attach", multiple=True, type=click.Path(), metavar="FILE", help="Up to 25 MiB; repeatable.")
priority = click.option(
    "-p", "--priority", type=click.Choice(PRIORITIES, case_sensitive=False), default="normal", show_default=True
)
body_file = click.option("--body-file", type=click.Path(), metavar="FILE", help="Read the text from FILE; - is stdin.")
dates = click.option(
    "--day-first/--month-first",
    "dates",
    default=None,
    callback=lambda _ctx, _parameter, day_first: {True: "day-first", False: "month-first"}.get(day_first),
    help="Read 03/04/2027 as 3 April, or as March 4.",
)


def member(flag: str, help: str) -> Callable[[F], F]:
    return click.option(flag, metavar="NAME", shell_complete=member_names, help=help)


def choice(flag: str, values: tuple[str, ...], help: str) -> Callable[[F], F]:
    return click.option(flag, type=click.Choice(values, case_sensitive=False), help=help)


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


body = together(click.option("-b", "--body", help="The text, in Markdown; up to 1 MiB."), body_file)
task_terms = together(
    click.option(
        "--review", multiple=True, metavar="NAMES", help="Who must accept the work, in order, before it is done."
    ),
    member("--approve", "Start only once this person has said yes."),
    click.option("--once", is_flag=True, help="Never retry it: after an interrupted attempt, ask me."),
    click.option("--expect", multiple=True, metavar="NAME", help="A file that `done` must attach; repeatable."),
    click.option("--no-notify", is_flag=True, help="Do not tell me when it is done."),
)
paging = together(
    click.option(
        "-n", "--limit", type=click.IntRange(1, MAX_PAGE), default=50, metavar="N", help="Up to 1000; 50 by default."
    ),
    click.option("--cursor", metavar="CURSOR", help="Go on from an earlier page."),
)


def either(argument: str | None, option: str | None, flag: str) -> str | None:
    """A value that people give as an argument, and scripts under its name in the API."""
    if argument is not None and option is not None:
        raise click.UsageError(f"{flag} was also given as an argument. Give it once, in quotes if it has spaces.")
    return option if argument is None else argument


def required(argument: str | None, option: str | None, flag: str) -> str:
    if not (value := either(argument, option, flag)):
        raise click.UsageError(f"The {flag.lstrip('-')} is missing. Give it as an argument, or with {flag}.")
    return value

"""`plan`: many tasks from one TOML file."""

import difflib
import sys
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any

import click
from msgspec import structs

from postbell.cli.completion import message_ids
from postbell.cli.inputs import read_text, require_attachable, upload
from postbell.cli.output import emit, hint, plural, say, table, wants_json, warn
from postbell.cli.times import read_duration, when
from postbell.client import Client
from postbell.client.nouns import listed
from postbell.files import parse_toml
from postbell.wire.base import clip
from postbell.wire.errors import Invalid
from postbell.wire.plans import Plan, Planned, PlanTask, naming, parse_plan

_TASK_KEYS = [*PlanTask.__struct_fields__, "body_file", "attach"]


@click.command()
@click.argument("file", type=click.Path(allow_dash=True))
@click.option("--dry-run", is_flag=True, help="Check it and print the order; send nothing.")
@click.option("--part-of", metavar="ID", shell_complete=message_ids, help="Add the tasks to this goal, not a new one.")
@click.option("--idempotency-key", metavar="KEY", help="Repeating the command with the same key sends nothing more.")
def plan(file: str, dry_run: bool, part_of: str | None, idempotency_key: str | None) -> None:
    """Send all the tasks of a TOML file, or none if it has a mistake. A task takes what `send` takes.

    \b
      subject = "Release 2.0"
      [[task]]
      key = "lexer"
      to = "coders"
      subject = "Split the lexer out"
      [[task]]
      key = "docs"
      to = "harvey"
      subject = "Describe the new lexer"
      after = ["lexer"]
    """
    request, files = _read(file, {"dry_run": dry_run} | ({"part_of": part_of} if part_of else {}))
    client = Client()
    for number, task in enumerate([] if dry_run else request.tasks):
        if ids := upload(client, files[number], key=idempotency_key and f"{idempotency_key}.{number}"):
            request.tasks[number] = structs.replace(task, attachments=[*task.attachments, *ids])
    planned = client.plan(request, idempotency_key=idempotency_key)
    with suppress(OSError):  # A confined run cannot see the agents.
        planned.warnings += _uncommitted_work(request, Path(file))
    emit(planned, lambda: _describe(request, planned))
    if not wants_json():
        for warning in planned.warnings:
            warn(warning)


def _uncommitted_work(request: Plan, file: Path) -> list[str]:
    """Only this machine's agents can be asked, and Windows runs none."""
    if sys.platform == "win32":
        return []
    from postbell.runner.repos.origin import landing_warnings
    from postbell.workspace.agents import default_agents

    reviewers = [*request.review, *(name for task in request.tasks for name in task.review or ())]
    return landing_warnings(default_agents(), reviewers, file)


def _read(file: str, given: dict[str, Any]) -> tuple[Plan, list[list[str]]]:
    """The plan, and the paths that each of its tasks attaches."""
    name, folder = "The plan on stdin" if file == "-" else file, Path(file).parent
    written = _spelled(parse_toml(read_text(None, file) or "", name))
    tasks = written.pop("task", None) or written.pop("tasks", None)
    if not isinstance(tasks, list) or not all(isinstance(task, dict) for task in tasks):
        raise Invalid(f"{name} has no tasks. Start each with the line [[task]], in double brackets.")
    if "tasks" in written:
        raise Invalid(f"{name} has both [[task]] and [[tasks]]. Use [[task]] throughout.")
    files = []
    for number, task in enumerate(tasks):
        with naming(task.get("key", f"number {number + 1}")):
            task = tasks[number] = _spelled(task)
            _refuse_unknown_keys(task)
            if "body_file" in task:
                task["body"] = read_text(task.get("body"), str(folder / str(task.pop("body_file"))))
            paths = task.pop("attach", [])
            files.append([str(folder / str(path)) for path in (paths if isinstance(paths, list) else [paths])])
            for path in files[-1]:
                require_attachable(path)
    return parse_plan(written | {"tasks": tasks} | given), files


def _refuse_unknown_keys(task: dict[str, Any]) -> None:
    """The hub's refusal would say to remove a misspelt `after`, and would not know the keys that only a file has."""
    usual = [key for key in _TASK_KEYS if key not in ("attachments", "kind", "answers")]
    if unknown := next((key for key in task if key not in _TASK_KEYS), None):
        near = difflib.get_close_matches(unknown := clip(unknown, 64), usual, n=1)
        advice = f"Did you mean `{near[0]}`?" if near else f"A task takes: {', '.join(usual)}."
        raise Invalid(f"`{unknown}` is not a key of a task. {advice}")


def _spelled(written: dict[str, Any]) -> dict[str, Any]:
    """Keys in any letter case or with dashes, and times as `send` reads them."""
    fields: dict[str, Any] = {}
    for key, value in written.items():
        if (name := key.lower().replace("-", "_")) not in fields:
            fields[name] = value
        elif name == "task" and isinstance(value, list) and isinstance(fields[name], list):
            fields[name] = [*fields[name], *value]
        else:
            raise Invalid(f"`{name}` is given twice. Remove one.")
    if isinstance(fields.get("priority"), str):
        fields["priority"] = fields["priority"].lower()
    return fields | {name: _time(name, fields[name]) for name in ("due", "at") if name in fields}


def _time(name: str, value: object) -> datetime | float:
    """A distance stays one, so that the same file is the same request when a lost answer makes it run again."""
    text = value.isoformat() if isinstance(value, date) else str(value)
    try:
        return read_duration(text.lower().removeprefix("in ").removeprefix("+")) or when(end_of_day=name == "due")(text)
    except ValueError as error:
        raise Invalid(f"`{name}`: {error}") from None


def _describe(request: Plan, planned: Planned) -> None:
    tasks = {task.key: task for task in request.tasks}
    rows = [
        (
            *(step, key, planned.tasks.get(key), ", ".join(listed((task := tasks[key]).to))),
            ", ".join([*task.after, *task.after_end]),
            ", ".join(request.reviewers_of(task)),
            task.subject,
        )
        for step, keys in enumerate(planned.order, 1)
        for key in keys
    ]
    table(("step", "key", "id", "to", "after", "review", "subject"), rows)
    if request.dry_run:
        say(f"It is sound: {plural(len(tasks), 'task')} in {plural(len(planned.order), 'step')}. Nothing was sent.")
    else:
        say(f"Sent {plural(len(tasks), 'task')} for the goal {planned.id}.")
        hint(f"Follow it with `postbell show {planned.id}`.")

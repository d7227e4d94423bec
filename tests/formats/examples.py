"""Every shape of file, written from the same tasks, so that one suite can hold them all to the same promises."""

import csv
import io
import json
from typing import NamedTuple

import openpyxl
import yaml


class Task(NamedTuple):
    to: str
    subject: str
    body: str
    done: bool = False
    priority: str = "normal"

    @property
    def status(self):
        return "DONE" if self.done else "NEW"


MENU = Task("li", "Proof the café menu", "Prices are in €; check each one.", priority="high")
TAPES = Task("bob", "Label the tapes", "Use the blue pen.")
KEYS = Task("li", "Count the keys", "There should be nine.")

HEADER = ["Assignee", "Title", "Description", "Status", "Priority"]


def cells(task):
    return [task.to, task.subject, task.body, task.status, task.priority]


def record(task):
    return dict(zip(["to", "subject", "text", "status", "priority"], cells(task), strict=True))


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def delimited(delimiter):
    def write(tasks):
        csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(
            [HEADER, *map(cells, tasks)]
        )
        return text.getvalue()

    return write


def each(template, top=""):
    return lambda tasks: top + "".join(template.format(t=task, box="x" if task.done else " ") for task in tasks)


# Shape -> its format, and how to write tasks in it.
SHAPES = {
    "headings": (
        "messages",
        each("## [{t.status}] harvey -> {t.to}: {t.subject}\nPriority: {t.priority}\n\n{t.body}\n\n", "# Inbox\n\n"),
    ),
    "fields": (
        "messages",
        each(
            "---\n**To:** {t.to}\n**Subject:** {t.subject}\n**Status:** {t.status}\n"
            "**Priority:** {t.priority}\n\n{t.body}\n\n"
        ),
    ),
    "headers": (
        "messages",
        each("To: {t.to}\nSubject: {t.subject}\nStatus: {t.status}\nPriority: {t.priority}\n\n{t.body}\n\n"),
    ),
    "front matter": (
        "messages",
        each(
            "---\nto:\n  - {t.to}\nsubject: '{t.subject}'\nstatus: {t.status}\npriority: {t.priority}\n---\n{t.body}\n"
        ),
    ),
    "checklist": ("task-list", each("- [{box}] @{t.to} {t.subject}\n  - Priority: {t.priority}\n\n  {t.body}\n")),
    "table": (
        "task-list",
        each(
            "| {t.to} | {t.subject} | {t.body} | {t.status} | {t.priority} |\n",
            f"| {' | '.join(HEADER)} |\n|---|---|---|:-:|---|\n",
        ),
    ),
    "csv": ("delimited", delimited(",")),
    "semicolons": ("delimited", delimited(";")),
    "tsv": ("delimited", delimited("\t")),
    "json": ("json", lambda tasks: json.dumps(list(map(record, tasks)), indent=2, ensure_ascii=False)),
    "wrapped json": ("json", lambda tasks: json.dumps({"v": 1, "messages": list(map(record, tasks))}, indent=1)),
    "json lines": ("json", lambda tasks: "".join(json.dumps(record(task)) + "\n" for task in tasks)),
    "yaml": ("yaml", lambda tasks: yaml.safe_dump({"messages": list(map(record, tasks))}, allow_unicode=True)),
    "xlsx": ("xlsx", lambda tasks: workbook(Tasks=[HEADER, *map(cells, tasks)])),
}


def saved(shape, tasks):
    content = SHAPES[shape][1](tasks)
    return content if isinstance(content, bytes) else content.encode()

"""Checks on a workspace's files that need no hub."""

from pathlib import Path

from msgspec import Struct

from postbell.workspace import edits
from postbell.workspace.quoting import TOKEN


class Finding(Struct, frozen=True):
    """`file` is relative to the folder that was checked, and `line` counts from 1."""

    file: str
    line: int
    rule: str
    message: str


def lint(folder: Path, runtime: str | None = None) -> list[Finding]:
    return [
        Finding(path.name, number, "token", "This line holds a Postbell token. Remove it and revoke its session.")
        for path in sorted(folder.glob("*.md"))
        for number, line in enumerate(edits.read(path).text.splitlines(), 1)
        if TOKEN.search(line)
    ]

"""`lint --fix`: mend files, keeping each as it was."""

import difflib
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from msgspec import Struct

from postbell.files import default_home, write_atomically
from postbell.workspace import edits
from postbell.workspace.lint import Linter
from postbell.workspace.quoting import TOKEN


class Repair(Struct):
    file: str
    backup: str
    diff: str
    held_token: bool


def repair(linter: Linter) -> Iterator[Repair]:
    flawed = {finding.file for finding in linter.findings() if finding.rule != "unreadable"}
    for path in [path for path in linter.files() if linter.name(path) in flawed]:
        saved = edits.read(path)
        # Changing the length of anything in a database or an archive would ruin it.
        if "\0" in saved.text or (mended := linter.mended(path, saved.text)) == saved.text:
            continue
        backup = _back_up(path, saved)
        write_atomically(path, saved.encode(mended))
        name = linter.name(path)
        yield Repair(name, str(backup), _diff(name, saved.text, mended), bool(TOKEN.search(saved.text)))


def _back_up(path: Path, saved: edits.Saved) -> Path:
    # A copy beside the file would leave its token in the workspace.
    folder = default_home() / "lint-backups" if TOKEN.search(saved.text) else path.parent
    folder.mkdir(parents=True, exist_ok=True)
    names = (f"{path.name}{f'.{number}' if number > 1 else ''}.bak" for number in count(1))
    backup = next(folder / name for name in names if not ((folder / name).exists() or (folder / name).is_symlink()))
    write_atomically(backup, saved.encode(saved.text), private=True)
    return backup


def _diff(name: str, old: str, new: str) -> str:
    old = TOKEN.sub("pb_…", old)
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), f"a/{name}", f"b/{name}", n=1, lineterm="")
    return "\n".join(lines).encode(errors="replace").decode()

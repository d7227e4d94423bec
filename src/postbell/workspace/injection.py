"""Which workspace files each runtime puts in the model's context by itself, and how much of them."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from postbell.workspace import edits
from postbell.workspace.blocks import outside_block
from postbell.workspace.runtimes import RUNTIMES

OPENCLAW_FILES = RUNTIMES["openclaw"].injects[0]
CAPS = {name: traits.caps for name, traits in RUNTIMES.items()}

_CODE = re.compile(r"```.*?```|~~~.*?~~~|<!--.*?-->|`[^`\n]*`", re.DOTALL)
_IMPORT = re.compile(r"(?<!\S)@(?:\./)?([\w.-][\w./-]*\w)")
_IMPORT_HOPS = 4


def injected(workspace: Path, runtime: str | None) -> list[str]:
    """The files, relative to the workspace, that this runtime loads from it as it stands."""
    if (traits := RUNTIMES.get(runtime or "")) is None:
        return []
    names = next(filter(None, (_existing(workspace, *group) for group in traits.injects)), [])
    listed = [
        name
        for config in _existing(workspace, *traits.listed_in)
        for entries in re.findall(r'"instructions"\s*:\s*\[([^\]]*)', edits.text_or_empty(workspace / config))
        for name in re.findall(r'"(?:\./)?([^"]{1,200})"', entries)
    ]
    names = _existing(workspace, *names, *listed)
    return _with_imports(workspace, names) if traits.import_sign else names


def imported_already(workspace: Path, importer: str) -> list[str]:
    """The files that CLAUDE.md or GEMINI.md imports by the owner's own lines, directly or through other files."""
    roots = _existing(workspace, importer, *[".claude/CLAUDE.md"] * (importer == "CLAUDE.md"))
    # A file that is named and missing counts, since it is about to be made.
    return [
        target for name in _with_imports(workspace, roots, _own_text) for target in _imports(workspace, name, _own_text)
    ]


def guess_runtime(workspace: Path) -> str:
    """The runtime that a workspace's files were written for. OpenClaw's layout is the one that others borrow."""
    named = re.search(r"on Postbell \(runtime: (\w+)\)", edits.text_or_empty(workspace / "AGENTS.md"))
    if named and named[1] in RUNTIMES and RUNTIMES[named[1]].injects:
        return named[1]
    persona = _existing(workspace, "SOUL.md", "IDENTITY.md", "HEARTBEAT.md")
    for runtime, traits in RUNTIMES.items():
        signs = traits.injects[0][:1] if traits.import_sign else traits.listed_in
        if _existing(workspace, *signs) and (not persona or persona[0] in injected(workspace, runtime)):
            return runtime
    return "codex" if (workspace / ".codex").is_dir() and not persona else "openclaw"


def _existing(workspace: Path, *names: str) -> list[str]:
    return [name for name in dict.fromkeys(names) if (workspace / name).is_file()]


def _with_imports(workspace: Path, names: list[str], text_of: Callable[[Path], str] = edits.text_or_empty) -> list[str]:
    newest = names
    for _ in range(_IMPORT_HOPS):
        imports = [target for name in newest for target in _imports(workspace, name, text_of)]
        newest = [name for name in _existing(workspace, *imports) if name not in names]
        names = names + newest
    return names


def _imports(workspace: Path, name: str, text_of: Callable[[Path], str]) -> list[str]:
    targets = _IMPORT.findall(_CODE.sub("", text_of(workspace / name)))
    return [os.path.normpath(Path(name).parent / target) for target in targets if len(target) < 200]


def _own_text(path: Path) -> str:
    return outside_block(edits.text_or_empty(path))

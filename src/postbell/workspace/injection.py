"""Which workspace files each runtime puts in the model's context by itself, and how much of them."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from postbell.workspace import edits

OPENCLAW_FILES = ("AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md", "MEMORY.md", "BOOTSTRAP.md")
OPENCODE_CONFIGS = ("opencode.json", "opencode.jsonc")

_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_IMPORT = re.compile(r"(?<!\S)@(?:\./)?([\w.-][\w./-]*\w)")
_IMPORT_HOPS = 4


class Caps(NamedTuple):
    """Past these sizes the runtime cuts what it injects."""

    unit: str
    each: int
    total: int
    special: dict[str, int]


CAPS = {
    "openclaw": Caps("characters", 20_000, 60_000, {"USER.md": 4_000}),
    "codex": Caps("bytes", 32_768, 32_768, {}),
}


def injected(workspace: Path, runtime: str | None) -> list[str]:
    """The files, relative to the workspace, that this runtime loads from it as it stands."""
    find = _FINDERS.get(runtime or "")
    return find(workspace) if find else []


def guess_runtime(workspace: Path) -> str:
    """The runtime that a workspace's files were written for. OpenClaw's layout is the one that others borrow."""
    named = re.search(r"on Postbell \(runtime: (\w+)\)", edits.text_or_empty(workspace / "AGENTS.md"))
    if named and named[1] in _FINDERS:
        return named[1]
    persona = _existing(workspace, "SOUL.md", "IDENTITY.md", "HEARTBEAT.md")
    for runtime, signs in (("claude", ["CLAUDE.md"]), ("gemini", ["GEMINI.md"]), ("opencode", OPENCODE_CONFIGS)):
        if _existing(workspace, *signs) and (not persona or persona[0] in injected(workspace, runtime)):
            return runtime
    return "codex" if (workspace / ".codex").is_dir() and not persona else "openclaw"


def _existing(workspace: Path, *names: str) -> list[str]:
    return [name for name in dict.fromkeys(names) if (workspace / name).is_file()]


def _with_imports(workspace: Path, names: list[str]) -> list[str]:
    newest = names
    for _ in range(_IMPORT_HOPS):
        imports = [
            str(Path(name).parent / target)
            for name in newest
            for target in _IMPORT.findall(_CODE.sub("", edits.text_or_empty(workspace / name)))
            if len(target) < 200
        ]
        newest = [name for name in _existing(workspace, *imports) if name not in names]
        names = names + newest
    return names


def _claude(workspace: Path) -> list[str]:
    own = _existing(workspace, "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
    return _with_imports(workspace, own or _existing(workspace, "AGENTS.md"))


def _opencode(workspace: Path) -> list[str]:
    listed = [
        name
        for config in _existing(workspace, *OPENCODE_CONFIGS)
        for entries in re.findall(r'"instructions"\s*:\s*\[([^\]]*)', edits.text_or_empty(workspace / config))
        for name in re.findall(r'"(?:\./)?([^"]{1,200})"', entries)
    ]
    return _existing(workspace, *_existing(workspace, "AGENTS.md", "CLAUDE.md")[:1], *listed)


_FINDERS: dict[str, Callable[[Path], list[str]]] = {
    "claude": _claude,
    "codex": lambda workspace: _existing(workspace, "AGENTS.override.md", "AGENTS.md")[:1],
    "gemini": lambda workspace: _with_imports(workspace, _existing(workspace, "GEMINI.md")),
    "opencode": _opencode,
    "openclaw": lambda workspace: _existing(workspace, *OPENCLAW_FILES),
}

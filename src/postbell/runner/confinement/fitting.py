"""Bounds and an agent CLI, made to suit each other."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from string import Template

from msgspec.structs import replace

from postbell.runner.confinement.cell import Bounds, lies_in
from postbell.runner.runtimes.base import Runtime


def fit(
    bounds: Bounds, runtime: type[Runtime], argv: Sequence[str], cwd: Path, env: Mapping[str, str]
) -> tuple[Bounds, list[str]]:
    """A sandbox that cannot nest gives way to bounds as tight. Within those, the CLI still writes its own state."""
    opened = []
    if bounds.mechanism != "namespaces" and (unsandboxed := runtime.without_own_sandbox(argv)):
        argv, may_edit = unsandboxed
        if not may_edit:
            bounds = replace(bounds, readable=[*bounds.readable, *bounds.writable], writable=[])
        elif bounds.writes_elsewhere:
            opened.append(cwd)
        bounds = replace(bounds, writes_elsewhere=False)
    if bounds.writes_elsewhere:
        return bounds, list(argv)
    for written in runtime.state:
        with suppress(KeyError, OSError):
            opened.append(path := cwd / Template(written).substitute({name: env[name] for name in env if env[name]}))
            if written.endswith("/"):
                path.mkdir(0o700, parents=True, exist_ok=True)
    opened = [path for path in opened if not lies_in(path, bounds.hidden)]
    return replace(bounds, writable=[*bounds.writable, *opened]), runtime.held_to_workspace(argv)

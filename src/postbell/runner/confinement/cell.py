"""Bounds say where a run may go. A cell is those bounds made ready for one process, with a folder of its own.

Job supervisors import this, so it imports nothing heavy.
"""

import glob
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from postbell.runner.confinement.linux import HIDDEN, READ, WRITE

if TYPE_CHECKING:
    from postbell.runner.confinement.stand_in import StandInHome

Mechanism = Literal["namespaces", "landlock", "seatbelt"]

SSH_CONFIG = Path("/etc/ssh/ssh_config")


class Bounds(Struct, frozen=True, kw_only=True):
    """The deepest path that holds a file decides its access, and for one path the strictest list does.

    A path in `readable` or `writable` is opened even within a hidden folder. One in `read_only` is never opened,
    and nothing within it can be written. Elsewhere everything can be read, and written if `writes_elsewhere`.
    """

    mechanism: Mechanism
    hidden: Sequence[Path] = ()
    readable: Sequence[Path] = ()
    writable: Sequence[Path] = ()
    read_only: Sequence[Path] = ()
    writes_elsewhere: bool = True


class Cell:
    """`folder` may be deleted once the cell is closed. `home` must stay: programs record paths that lead through it."""

    def __init__(self, bounds: Bounds, folder: Path, home: Path, env: Mapping[str, str]) -> None:
        self.mechanism = bounds.mechanism
        # The command line keeps notes of unanswered writes in its home, and the real one is hidden.
        self.env: dict[str, str | None] = {"POSTBELL_HOME": str(folder / "postbell"), "POSTBELL_JOBS_DIR": None}
        self._stand_in: StandInHome | None = None
        folder.mkdir(0o700, exist_ok=True)
        self._rules = rules = _rules(bounds, folder)
        if not self._can_create_in(env.get("TMPDIR") or "/tmp"):
            (folder / "tmp").mkdir(exist_ok=True)
            self.env |= dict.fromkeys(("TMPDIR", "CLAUDE_CODE_TMPDIR"), str(folder / "tmp"))
        real_home = Path(os.path.realpath(env.get("HOME") or "/"))
        if env.get("HOME") and _access(real_home, rules) == WRITE and not self._can_create_in(real_home):
            from postbell.runner.confinement import stand_in

            self._stand_in = stand_in.StandInHome(
                real_home, home, [path for path, access in rules.items() if access != WRITE]
            )
            self._stand_in.fill()
            self.env["HOME"], rules[home.resolve()] = str(home), WRITE
        as_user = bounds.mechanism == "namespaces" and os.geteuid() != 0
        self.walls = (
            {str(path): access for path, access in rules.items()},
            dict(_hidden_links([*bounds.readable, *bounds.writable, folder], rules)),
            dict(_ssh_copies(SSH_CONFIG, folder, set())) if as_user else {},
        )

    def close(self, *, for_good: bool = False) -> None:
        """`for_good` means that no later cell will use this `home`."""
        if self._stand_in:
            with suppress(OSError):
                if for_good:
                    self._stand_in.shrink_to_a_link()
                else:
                    self._stand_in.carry_back()

    def new_folders(self) -> list[Path]:
        """Those that the process has made in a stand-in home, and that are not yet in the real one."""
        return self._stand_in.new_folders() if self._stand_in else []

    def wrapped(self, argv: Sequence[str]) -> list[str]:
        """On macOS a program of the system's does the confining."""
        if self.mechanism != "seatbelt":
            return list(argv)
        profile = ["(version 1)", "(allow default)", '(deny sysctl-read (sysctl-name-prefix "kern.procargs"))']
        profile += ["(deny process-info*)", "(allow process-info* (target same-sandbox))"]
        for path, access in sorted(self._rules.items()):  # Of the rules that match, the last one counts.
            place = f"(subpath {json.dumps(str(path), ensure_ascii=False)})"
            for operation, needed in (("file-read-data", READ), ("file-write*", WRITE)):
                profile.append(f"({'allow' if access >= needed else 'deny'} {operation} {place})")
        return ["/usr/bin/sandbox-exec", "-p", "\n".join(profile), *argv]

    def _can_create_in(self, place: str | Path) -> bool:
        """Landlock allows no new file in a folder that holds, at any depth, something that may not be written."""
        folder = Path(os.path.realpath(place))
        barred = (path for path, access in self._rules.items() if access != WRITE)
        spoilt = self.mechanism == "landlock" and any(path.is_relative_to(folder) for path in barred)
        return _access(folder, self._rules) == WRITE and not spoilt


def lies_in(path: Path, folders: Sequence[Path]) -> bool:
    real = os.path.realpath(path) + "/"
    return any(real.startswith(os.path.realpath(folder).rstrip("/") + "/") for folder in folders)


def _rules(bounds: Bounds, folder: Path) -> dict[Path, int]:
    rules = {Path("/"): WRITE if bounds.writes_elsewhere else READ}
    rules |= dict.fromkeys(_real([Path("/dev"), Path("/proc"), folder, *bounds.writable]), WRITE)
    rules |= dict.fromkeys(_real(bounds.readable), READ) | dict.fromkeys(_real(bounds.hidden), HIDDEN)
    for top in _real(bounds.read_only):
        within = [top, *(path for path in rules if path.is_relative_to(top))]
        rules |= {path: min(_access(path, rules), READ) for path in within}
    return rules


def _real(paths: Sequence[Path]) -> list[Path]:
    return [Path(os.path.realpath(path)) for path in paths]


def _access(path: Path, rules: dict[Path, int]) -> int:
    return next(rules[place] for place in (path, *path.parents) if place in rules)


def _hidden_links(opened: Sequence[Path], rules: dict[Path, int]) -> Iterator[tuple[str, str]]:
    """The symbolic links on the way to an opened path that a hidden folder would take with it."""
    for link in filter(os.path.islink, {step for path in opened for step in (path, *path.parents)}):
        if _access(folder := link.parent.resolve(), rules) == HIDDEN:
            yield str(folder / link.name), os.path.realpath(link)


def _ssh_copies(config: Path, folder: Path, seen: set[str]) -> Iterator[tuple[str, str]]:
    """In a user namespace root's files seem to be nobody's, and ssh refuses to include such a file."""
    with suppress(OSError):
        for keyword, *patterns in filter(None, map(str.split, config.read_text(errors="replace").splitlines())):
            for pattern in patterns if keyword.lower() == "include" else ():
                found = glob.glob(str(SSH_CONFIG.parent / pattern.strip('"')))  # noqa: PTH207 (it is absolute)
                for included in {*map(os.path.realpath, found)} - seen:
                    seen.add(included)
                    copy = folder / f"ssh-{len(seen)}.conf"
                    copy.write_bytes(Path(included).read_bytes())
                    copy.chmod(0o600)
                    yield included, str(copy)
                    yield from _ssh_copies(Path(included), folder, seen)

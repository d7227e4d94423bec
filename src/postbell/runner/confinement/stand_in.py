"""A home for a process under Landlock, which could create or replace nothing directly in the real one.

It links to all that is in the real home. Dotfiles are copied instead, because programs replace those by renaming.
What the process adds or changes is carried back when it ends, or at the next start if its runner was killed.
"""

import json
import logging
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from postbell.files import write_atomically

_LARGEST_COPY = 16 * 1024 * 1024

log = logging.getLogger("postbell.runner")


class StandInHome:
    """Nothing at or under a `barred` path is copied from the real home or to it."""

    def __init__(self, real: Path, folder: Path, barred: Collection[Path]) -> None:
        self._real, self._folder = real, folder
        self._barred = {path.parts[len(real.parts)] for path in barred if real in path.parents}
        self._copy_times = folder.with_name(f"{folder.name}.json")

    def fill(self) -> None:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        times = self.carry_back()
        for name in {*os.listdir(self._real)} - {*os.listdir(self._folder)}:  # noqa: PTH208
            original, own = self._real / name, self._folder / name
            with suppress(OSError):
                if name.startswith(".") and self._is_plain_file(original) and original.stat().st_size <= _LARGEST_COPY:
                    shutil.copy2(original, own)
                    times[name] = own.stat().st_mtime_ns
                else:
                    own.symlink_to(original)
        self._copy_times.write_text(json.dumps(times))

    def new_folders(self) -> list[Path]:
        return [path for path in self._folder.iterdir() if not path.is_symlink() and path.is_dir()]

    def carry_back(self) -> dict[str, int]:
        """Returns the copies that are still true to their originals, with their times."""
        times, true = {}, {}
        with suppress(OSError, ValueError):
            times = json.loads(self._copy_times.read_text())
        for name in os.listdir(self._folder):  # noqa: PTH208
            # Twice in every run and for all of a home, so what is unchanged is passed over without making a Path.
            own, original = f"{self._folder}/{name}", f"{self._real}/{name}"
            try:
                if name in times and _modified(own) == _modified(original) == times[name]:
                    true[name] = times[name]
                elif not (_links_to(own, original) and os.path.lexists(original)):
                    self._settle(Path(own), Path(original), times.get(name))
            except OSError as error:
                log.warning("%s stays where it is, and is not moved to %s: %s.", own, self._real, error.strerror)
        return true

    def shrink_to_a_link(self) -> None:
        """Carry back for the last time. Paths that were recorded through it still lead to the real home."""
        true = self.carry_back()
        if all(path.name in true or path.is_symlink() for path in self._folder.iterdir()):
            shutil.rmtree(self._folder)
            self._folder.symlink_to(self._real)
            self._copy_times.unlink()

    def _settle(self, own: Path, original: Path, copied_at: int | None) -> None:
        if _links_to(str(own), str(original)):
            if not os.path.lexists(original):
                own.unlink()
        elif _modified(own) == copied_at:
            own.unlink()
        elif not os.path.lexists(original) and original.name not in self._barred:
            shutil.move(own, original)
            if original.is_dir():
                own.symlink_to(original)
        elif self._is_plain_file(original) and not own.is_symlink() and own.is_file():
            # Where both have changed, the later write wins, as it would in one home.
            if original.stat().st_mtime_ns == copied_at or own.stat().st_mtime_ns >= original.stat().st_mtime_ns:
                write_atomically(original, own.read_bytes())
            own.unlink()
        else:
            raise FileExistsError(0, "that name is taken")

    def _is_plain_file(self, original: Path) -> bool:
        return not original.is_symlink() and original.is_file() and original.name not in self._barred


def _links_to(link: str, target: str) -> bool:
    with suppress(OSError):
        return os.readlink(link) == target  # noqa: PTH115
    return False


def _modified(path: Path | str) -> int | None:
    with suppress(FileNotFoundError):
        return os.lstat(path).st_mtime_ns
    return None

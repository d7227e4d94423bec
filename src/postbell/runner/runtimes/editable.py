"""An editable install points Python at a person's checkout, so a check would pass on code that is not the work."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

_PROGRAM_FOLDER = re.compile(r"""[~/][^\s"';&|=]*/bin(?=/)""")
_MAPPED = re.compile(r": '(/[^']*)'")


def import_roots(checkout: Path, argv: Sequence[str], search_path: str) -> list[Path]:
    """The folders, relative to `checkout`, that the Pythons within a command's reach import from."""
    named = [str(Path(argv[0]).parent), *_PROGRAM_FOLDER.findall(" ".join(argv))]
    folders = dict.fromkeys(os.path.expanduser(one) for one in (*named, *search_path.split(os.pathsep)))  # noqa: PTH111
    roots = [root.resolve() for one in folders if one.startswith("/") for root in _installed(Path(one).parent)]
    checkout = checkout.resolve()
    return [*dict.fromkeys(root.relative_to(checkout) for root in roots if root.is_relative_to(checkout))]


def _installed(prefix: Path) -> Iterator[Path]:
    with suppress(OSError):
        for packages in sorted(prefix.glob("lib/python3*/site-packages")):
            for file in sorted(packages.glob("*.pth")):
                yield from (Path(line.rstrip()) for line in _lines(file) if line.startswith("/"))
            for file in sorted(packages.glob("__editable__*_finder.py")):  # setuptools maps each package to its folder.
                mappings = (line for line in _lines(file) if line.startswith("MAPPING"))
                yield from (Path(package).parent for line in mappings for package in _MAPPED.findall(line))


def _lines(file: Path) -> list[str]:
    with suppress(OSError):
        if file.is_file():
            return os.fsdecode(file.read_bytes()).replace("\0", "").splitlines()
    return []

"""What must not be pushed: secrets, conflict markers, and more than anyone could review."""

import re
from collections.abc import Sequence

from postbell.runner.redaction import REDACTED, Secrets
from postbell.runner.repos.mirror import Mirror
from postbell.runner.repos.origin import listed

MAX_BYTES = 50 * 1024 * 1024
MAX_FILES = 5000

# Not =======, which also underlines headings.
_MARKER = re.compile(rb"^(?:<{7}|>{7}) ", re.MULTILINE)
_SUBMODULE = "160000"


def history_is_clean(mirror: Mirror, commit: str, public: Sequence[str], secrets: Secrets) -> bool:
    """Of every object that a push would send. A secret that a later commit removed would still be among them."""
    objects = mirror.git("rev-list", "--objects", "--no-object-names", commit, "--not", *public).split()
    if sum(_sizes(mirror, objects)) > MAX_BYTES:
        return False
    contents = mirror.git.run("cat-file", "--batch", stdin=_lines(objects))[1]
    return not (_MARKER.search(contents) or _count(secrets, contents))


def fault(mirror: Mirror, base: str, tree: str, secrets: Secrets, *, read: bool) -> str | None:
    """Why the files cannot be pushed, if they cannot. What `base` holds already is not held against them."""
    fields = mirror.git.paths("diff-tree", "-r", "-z", base, tree)
    changes = {path: entry[1:].split() for entry, path in zip(fields[::2], fields[1::2], strict=True)}
    if len(changes) > MAX_FILES:
        return f"It changes {len(changes):,} files, of {MAX_FILES:,} allowed: {listed(changes)}. Ignore some."
    nested = [path for path, (was, mode, *_) in changes.items() if mode == _SUBMODULE != was]
    if nested and ".gitmodules" not in changes:
        return f"Git would keep none of the files in {listed(nested)}, which has a .git of its own. Remove that .git."
    if not read:
        return None
    blobs = {
        path: (old if was.startswith("1") and was != _SUBMODULE else None, new)
        for path, (was, mode, old, new, status) in changes.items()
        if status != "D" and mode != _SUBMODULE
    }
    sizes = dict(zip(blobs, _sizes(mirror, [new for _, new in blobs.values()]), strict=True))
    if sum(sizes.values()) > MAX_BYTES:
        largest = listed(sorted(sizes, key=sizes.__getitem__, reverse=True))
        return (
            f"Its files come to over {MAX_BYTES >> 20} MiB, the limit. Largest first: {largest}. Ignore or remove some."
        )
    leaking, conflicted = [], []
    for path, (old, new) in blobs.items():
        after = mirror.git.run("cat-file", "blob", new)[1] + b"\n" + path.encode(errors="replace")
        if _count(secrets, after) or _MARKER.search(after):
            before = mirror.git.run("cat-file", "blob", old)[1] if old else b""
            leaking += [path] * (_count(secrets, after) > _count(secrets, before))
            conflicted += [path] * (len(_MARKER.findall(after)) > len(_MARKER.findall(before)))
    faults = [f"One of the run's tokens or keys is in {listed(leaking)}. Take it out."] * bool(leaking)
    faults += [f"Conflict markers are left in {listed(conflicted)}. Resolve them."] * bool(conflicted)
    return " ".join(faults) or None


def _count(secrets: Secrets, content: bytes) -> int:
    return secrets.split(content, final=True)[0].count(REDACTED) - content.count(REDACTED)


def _sizes(mirror: Mirror, objects: Sequence[str]) -> list[int]:
    return [*map(int, mirror.git("cat-file", "--batch-check=%(objectsize)", stdin=_lines(objects)).split())]


def _lines(objects: Sequence[str]) -> bytes:
    return "".join(f"{name}\n" for name in objects).encode()

"""Is reading linear in a file's size, and do 10,000 rows import within 20 seconds?

Run with `python -m benchmarks.imports`. It exits 1 if either answer is no.
"""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from benchmarks.measure import Result, report
from postbell.formats import read
from postbell.wire.errors import PostbellError
from tests.formats.examples import SHAPES, Task, saved
from tests.harness import HubProcess

ROWS = 10_000
MOST_SECONDS = 20
SMALL, GROWTH = 500, 8
MOST_RATIO = 2.5

# A start, and a piece to repeat, that would make a careless reader go back over its input.
AWKWARD = {
    "open quotes": ("to,subject\n", 'a","b\n'),
    "open fences": ("## [NEW] a -> b: c\n", "```a\n"),
    "brackets": ("## ", "[(" * 20),
    "rules": ("", "---\na: b\n"),
    "broken json": ('{"subject": "a"}\n', '{"subject": oops\n'),
    "backslashes": ("From: a\n\n", "`a\\" * 20),
}


def tasks(count: int) -> list[Task]:
    return [Task("li", f"Check shelf {n}", f"Count what is on shelf {n}, and note any gaps.") for n in range(count)]


def seconds_per_byte(raw: bytes) -> float:
    times = []
    for _ in range(3):
        started = time.process_time()
        with suppress(PostbellError):
            read(raw, "file")
        times.append(time.process_time() - started)
    return min(times) / len(raw)


def cost_ratio(write: Callable[[int], bytes]) -> float:
    """The cost of a byte in a large file over that in a small one: 1 if linear, GROWTH if quadratic."""
    return seconds_per_byte(write(SMALL * GROWTH)) / seconds_per_byte(write(SMALL))


def timed_import(hub: HubProcess, file: Path, outcome: str) -> float:
    started = time.perf_counter()
    finished = hub.cli("import", file, "--json")
    elapsed = time.perf_counter() - started
    if finished.returncode or [item["outcome"] for item in json.loads(finished.stdout)["items"]] != [outcome] * ROWS:
        raise SystemExit(f"Not every row was {outcome}. {finished.stderr}")
    return elapsed


def run() -> Iterator[Result]:
    ratios = {shape: cost_ratio(lambda n, shape=shape: saved(shape, tasks(n))) for shape in SHAPES}
    for name, (start, piece) in AWKWARD.items():
        ratios[name] = cost_ratio(lambda n, start=start, piece=piece: (start + piece * n).encode())
    worst = max(ratios, key=ratios.__getitem__)
    what = f"Reading cost per byte at {GROWTH} times the size, worst of {len(ratios)} shapes"
    yield Result(what, f"{ratios[worst]:.2f} × ({worst})", f"under {MOST_RATIO} ×", ratios[worst] < MOST_RATIO)
    with tempfile.TemporaryDirectory() as folder, HubProcess(Path(folder, "home")) as hub:
        hub.agent("li")
        file = Path(folder, "tasks.csv")
        file.write_bytes(saved("csv", tasks(ROWS)))
        first = timed_import(hub, file, "sent")
        yield Result(f"Import {ROWS:,} rows", f"{first:.1f} s", f"under {MOST_SECONDS} s", first < MOST_SECONDS)
        yield Result("Import them again", f"{timed_import(hub, file, 'already_imported'):.1f} s")


if __name__ == "__main__":
    raise SystemExit(report(run()))

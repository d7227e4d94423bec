"""Is reading linear in a file's size, and do 10,000 rows import within 20 seconds?

Run with `python -m benchmarks.imports`. It exits 1 if either answer is no.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from postbell.client import Client
from postbell.formats import read
from postbell.wire.errors import PostbellError
from tests.formats.examples import SHAPES, Task, saved

ROWS = 10_000
MOST_SECONDS = 20
SMALL, GROWTH = 500, 8
MOST_RATIO = 2.5
POSTBELL = [sys.executable, "-m", "postbell"]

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


@contextmanager
def running_hub(home: Path) -> Iterator[dict[str, str]]:
    """Yields the environment in which the CLI is the owner of a new hub with the member li."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    clean = {name: value for name, value in os.environ.items() if not name.startswith("POSTBELL_")}
    hub = subprocess.Popen([*POSTBELL, "up", "--home", home, "--port", str(port)], env=clean, stdout=subprocess.DEVNULL)
    url = f"http://127.0.0.1:{port}"
    try:
        while True:
            with suppress(OSError, PostbellError):
                token = (home / "owner.token").read_text().strip()
                with Client(url, token, retries=0) as owner:
                    owner.whoami()
                break
            if hub.poll() is not None:
                raise SystemExit("The hub did not start.")
            time.sleep(0.2)
        env = clean | {"POSTBELL_URL": url, "POSTBELL_TOKEN": token}
        subprocess.run([*POSTBELL, "member", "add", "li"], env=env, check=True, capture_output=True)
        yield env
    finally:
        hub.terminate()
        hub.wait()


def timed_import(file: Path, env: dict[str, str], outcome: str) -> float:
    started = time.perf_counter()
    printed = subprocess.run([*POSTBELL, "import", file, "--json"], env=env, check=True, stdout=subprocess.PIPE).stdout
    elapsed = time.perf_counter() - started
    if [item["outcome"] for item in json.loads(printed)["items"]] != [outcome] * ROWS:
        raise SystemExit(f"Not every row was {outcome}.")
    return elapsed


def main() -> int:
    ratios = {shape: cost_ratio(lambda n, shape=shape: saved(shape, tasks(n))) for shape in SHAPES}
    for name, (start, piece) in AWKWARD.items():
        ratios[name] = cost_ratio(lambda n, start=start, piece=piece: (start + piece * n).encode())
    print(f"Cost per byte at {GROWTH} times the size (1 is linear, {GROWTH} is quadratic; at most {MOST_RATIO}):")
    for name, ratio in ratios.items():
        print(f"  {name:14}{ratio:5.2f}")
    with tempfile.TemporaryDirectory() as folder, running_hub(Path(folder, "home")) as env:
        file = Path(folder, "tasks.csv")
        file.write_bytes(saved("csv", tasks(ROWS)))
        first, again = timed_import(file, env, "sent"), timed_import(file, env, "already_imported")
    print(f"Importing {ROWS:,} rows: {first:.1f} s (at most {MOST_SECONDS}); again, adding nothing: {again:.1f} s")
    return int(max(ratios.values()) > MOST_RATIO or first > MOST_SECONDS)


if __name__ == "__main__":
    raise SystemExit(main())

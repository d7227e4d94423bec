"""What every benchmark shares: timing, the baseline that ratios are taken against, and the table of results."""

import compileall
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import postbell


@dataclass
class Result:
    what: str
    measured: str
    target: str = ""
    met: bool = True


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def percentile(samples, share):
    return sorted(samples)[min(int(len(samples) * share), len(samples) - 1)]


def python_startup():
    """Median seconds of `python -c pass`. Postbell's bytecode is compiled first, as an install's is."""
    compileall.compile_dir(Path(postbell.__file__).parent, quiet=2)
    return statistics.median(timed(lambda: subprocess.run([sys.executable, "-c", "pass"])) for _ in range(30))


def report(results):
    """Print Markdown rows as they come. Returns the exit code: 1 if a target was missed."""
    missed = False
    for result in results:
        verdict = "" if not result.target else "met" if result.met else "**missed**"
        print(f"| {result.what} | {result.measured} | {result.target} | {verdict} |", flush=True)
        missed |= not result.met
    return int(missed)

"""`python -m benchmarks [NAME...]` prints the rows of docs/internals/performance.md."""

import importlib
import sys

from benchmarks.measure import report

NAMES = ("inbox", "waiters", "runner", "jobs", "imports", "export", "writer", "console", "postgres", "scale")

if unknown := {*sys.argv[1:]} - {*NAMES}:
    sys.exit(f"No benchmark is named {', '.join(unknown)}. Choose from: {', '.join(NAMES)}.")
print("| What | Measured | Target | |\n|---|---|---|---|")
sys.exit(max([report(importlib.import_module(f"benchmarks.{name}").run()) for name in sys.argv[1:] or NAMES]))

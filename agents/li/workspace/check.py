"""li's heartbeat: report CSV files that cannot be read. Repeats of a report raise the count of one note."""

from pathlib import Path

from turn import CannotDo, decode, postbell
from worker import read_table

for path in sorted(Path().glob("*.csv")):
    try:
        read_table(decode(path.read_bytes()))
    except CannotDo as problem:
        postbell("report", "--key", f"unreadable:{path.name}"[:200], "--text", f"{path.name}: {problem}")

"""The supervisor's entry point, `python -m postbell.runner.jobs JOBS_DIR ID`. Only `start` calls it."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # Orphaned, it is out of reach of whatever stops the starter's process tree. The fork comes before
    # the imports because macOS's system libraries cannot be used across one.
    if os.fork():
        os._exit(0)
    from postbell.runner.jobs.folder import JobFolder

    if b"https:" not in JobFolder(Path(sys.argv[1]), sys.argv[2]).ticket.read_bytes().lower():
        # OpenSSL would be a sixth of this process's memory, and the standard library does without it if it must.
        sys.modules.update(ssl=None, _hashlib=None)  # type: ignore[call-overload]
    from postbell.runner.jobs.supervisor import supervise

    supervise(Path(sys.argv[1]), sys.argv[2])

"""`python -m tests.compose.killed_upgrade TEXT up …` is `postbell up …`, killed just after it runs SQL that holds TEXT.

The backup that precedes an upgrade tries the migration on a copy. With `copy:TEXT`, that is where the hub is killed.
"""

import os
import signal
import sys
from pathlib import Path

from sqlalchemy import Engine, event

from postbell.cli import main

text = sys.argv.pop(1)


@event.listens_for(Engine, "after_cursor_execute")
def kill(connection, cursor, statement, *rest):
    backed_up = any(Path(os.environ["POSTBELL_HOME"]).glob("backups/before-upgrade-*.zip"))
    if text.removeprefix("copy:") in statement and backed_up != text.startswith("copy:"):
        os.kill(os.getpid(), signal.SIGKILL)


main()

"""Windows, as far as it can be shown elsewhere: Python without the modules and names that it lacks there."""

import os
import subprocess
import sys

STAND_IN = """
import os, signal, sys, types
import asyncio, click, psutil, ssl, subprocess, tempfile, urllib.request, webbrowser  # These adapt themselves.
sys.modules |= dict.fromkeys(("fcntl", "termios", "resource", "pwd", "grp", "tty", "pty", "uvloop"))
sys.modules["msvcrt"] = types.SimpleNamespace(locking=lambda *_: None, LK_NBLCK=2)
for name in "geteuid getuid fchmod fork killpg setsid O_NOFOLLOW O_NONBLOCK O_NOCTTY O_DIRECTORY".split():
    delattr(os, name)
del signal.SIGHUP, signal.SIGKILL, signal.SIGALRM
sys.platform = "win32"

from postbell.cli import COMMANDS
from postbell.cli.root import Root

root = Root(COMMANDS)
print("refused:", *(name for section in COMMANDS.values() for name in section if root.run([name, "--help"])))
for _ in range(2):
    assert root.run(["send", "li", "Hello", "--body", "From a laptop"]) == 0
"""


def test_the_client_commands_work_and_the_others_say_what_is_supported(hub, tmp_path):
    li = hub.agent("li")
    env = os.environ | {"POSTBELL_URL": hub.url, "POSTBELL_TOKEN": hub.owner_token, "POSTBELL_HOME": str(tmp_path)}
    ran = subprocess.run([sys.executable, "-c", STAND_IN], env=env, capture_output=True, text=True, input="")
    assert ran.returncode == 0, ran.stderr
    assert "refused: demo up job prompt heartbeat runner backup restore migrate-store\n" in ran.stdout
    assert "`postbell up` needs Linux or macOS" in ran.stderr
    assert len(li.inbox().items) == 2

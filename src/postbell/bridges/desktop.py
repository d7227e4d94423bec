"""Showing an alert on the hub's own machine: in the terminal of `up`, and on the desktop if there is one."""

import contextlib
import html
import logging
import os
import subprocess
import sys

_SESSION_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS")
_APPLESCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"

log = logging.getLogger("postbell.alerts")


def show(title: str, body: str) -> None:
    title, body = _plain(title), _plain(body)
    log.warning("%s: %s", title, body)
    if sys.platform == "darwin":
        command = ["osascript", "-e", _APPLESCRIPT, title, body]
    elif any(map(os.environ.get, _SESSION_VARIABLES)):
        # notify-send reads backslash escapes in a body, and the desktop reads markup.
        text = html.escape(body, quote=False).replace("\\", "\\\\")
        command = ["notify-send", "--app-name=Postbell", "--", title, text]
    else:
        return
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=5, check=False)


def _plain(text: str) -> str:
    """One line that cannot control a terminal, since alerts quote mail."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in " ".join(text.split()))

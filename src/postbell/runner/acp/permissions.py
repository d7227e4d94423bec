"""Answers to an agent's requests for permission, with nobody there to ask."""

import os
import re
from pathlib import Path

from postbell.runner.acp.plan import Plan
from postbell.runner.runtimes.stream import Event, items, text

_LOOKING = ("read", "search")
_EDITING = ("edit", "delete", "move")
CHANGING = (*_EDITING, "execute")


def permits(plan: Plan, call: Event, workspace: Path) -> bool:
    kind = text(call, "kind") or "other"
    if plan.allowance == "anything" or kind == "think" or is_mail(plan, call):
        return True
    if kind not in {"mail": (), "read": _LOOKING, "edit": _LOOKING + _EDITING}[plan.allowance]:
        return False
    paths = [path for place in (*items(call, "locations"), *items(call, "content")) if (path := text(place, "path"))]
    return all(_is_inside(workspace, path) for path in paths) and (bool(paths) or kind in _LOOKING)


def _is_inside(workspace: Path, path: str) -> bool:
    try:
        return Path(os.path.realpath(workspace / path)).is_relative_to(workspace.resolve())
    except ValueError:  # It holds a NUL or half a surrogate pair, and so names no file.
        return False


def is_mail(plan: Plan, call: Event) -> bool:
    """ACP does not say which server a tool is from, so this goes by the ways in which agents name one."""
    if server := text(call, "_meta", "gemini-cli", "mcp", "server_name"):
        return server == plan.server
    name = text(call, "name") or text(call, "_meta", "toolName")
    # The title of a command or an edit is the model's own text, and may be made to look like anything.
    if not name and text(call, "kind") not in CHANGING:
        name = text(call, "title")
    return bool(re.fullmatch(rf"(mcp[_.]+)?{plan.server}(__|[_./])[a-z_]+|[a-z_]+ \({plan.server} MCP Server\)", name))

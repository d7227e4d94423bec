"""The `postbell` command. Agents call it constantly, so only the module of the command that is run is imported."""

import atexit
import gc
import os
import sys
from contextlib import suppress

# Section -> name -> ("module:attribute" under postbell.cli, its line in --help). No line: hidden.
COMMANDS: dict[str, dict[str, tuple[str, str | None]]] = {
    "Get started": {
        "demo": ("start.demo:demo", "Watch a small team at work; needs no API key"),
        "up": ("start.up:up", "Start the hub and this machine's agents"),
        "status": ("start.status:status", "Is everyone reachable, and is work moving?"),
        "open": ("start.console:open_console", "Open the console in a browser"),
    },
    "Send and read mail": {
        "send": ("mail.send:send", "Send a task or a note"),
        "plan": ("mail.plan:plan", "Send a file of tasks as one goal"),
        "reply": ("mail.send:reply", "Answer a message"),
        "inbox": ("mail.lists:inbox", "List your open mail"),
        "sent": ("mail.lists:sent", "List what you sent, and how it stands"),
        "search": ("mail.lists:search", "Search subjects and bodies"),
        "show": ("mail.show:show", "Show a message with its deliveries and thread"),
        "download": ("mail.show:download", "Save a message's attachments"),
        "schedule": ("mail.schedule:schedule", "Send a task on a cron schedule"),
        "import": ("mail.imports:import_files", "Bring in inbox files and task lists"),
    },
    "Work on what you were sent": {
        "wait": ("work.turn:wait", "Wait for the doorbell"),
        "resume": ("work.turn:resume", "Pick up where you left off"),
        "claim": ("work.verbs:claim", "Start on a message"),
        "progress": ("work.verbs:progress", "Record the next step"),
        "block": ("work.verbs:block", "Say what you are waiting for"),
        "done": ("work.verbs:done", "Finish a task, or close notes"),
        "fail": ("work.verbs:fail", "Give a task up, with the reason"),
        "job": ("work.job:job", "Run long work in the background"),
        "report": ("work.turn:report", "File a heartbeat's finding"),
    },
    "Direct what you sent": {
        "cancel": ("direct.verbs:cancel", "Withdraw a message"),
        "reassign": ("direct.verbs:reassign", "Hand it to someone else"),
        "reopen": ("direct.verbs:reopen", "Send it back for another attempt"),
        "edit": ("direct.verbs:edit", "Change its priority or due time"),
        "waive": ("direct.verbs:waive", "Let it go on without what it waits for"),
    },
    "See what happened": {
        "digest": ("observe.digest:digest", "What was done, what is held, and the cost"),
        "audit": ("observe.audit:audit", "Who did what, through which session"),
        "alerts": ("observe.alerts:alerts", "What needs a person"),
        "run": ("observe.runs:run", "Agents' runs and their output"),
        "doctor": ("observe.doctor:doctor", "Test the path from a send to each agent's claim"),
        "whoami": ("observe.whoami:whoami", "Show who your token says you are"),
    },
    "Set up the team": {
        "agent": ("team.agent:agent", "Add, list and pause agents"),
        "member": ("team.members:member", "Add and list members"),
        "pool": ("team.pool:pool", "Let any one of several agents take a task"),
        "session": ("team.members:session", "Open, list and revoke sessions and their tokens"),
        "notify": ("team.notify:notify", "Choose where people are told of alerts and mail"),
        "chat": ("team.chat:chat", "Direct the team from Telegram or Slack"),
        "connect": ("team.connect:connect", "Connect an agent client to the hub"),
        "prompt": ("team.prompt:prompt", "Print an agent's startup instructions"),
        "lint": ("team.lint:lint", "Check a workspace's instructions"),
        "heartbeat": ("team.heartbeat:heartbeat", "Run an agent's heartbeat by hand"),
        "runner": ("team.runner:runner", "Run agents on another machine"),
        "mcp": ("team.mcp:mcp", "Serve the inbox as MCP tools on stdio"),
        "bridge": ("team.bridge:bridge", "Link inboxes to Google Drive or a folder"),
        "hook": ("team.hook:hook", None),
    },
    "Maintain": {
        "backup": ("maintain.maintenance:backup", "Back up the hub"),
        "restore": ("maintain.maintenance:restore", "Restore a backup"),
        "erase": ("maintain.erase:erase", "Erase a message's text and files for good"),
        "migrate-store": ("maintain.maintenance:migrate_store", "Move to another database"),
        "completion": ("completion:completion", "Set up tab completion"),
    },
}


def main() -> None:
    # Collecting among the objects that imports make would take a tenth of a short command's time.
    gc.set_threshold(50_000)
    codes: list[int] = []
    atexit.register(_leave, codes)  # The first to be registered is the last to run.
    from postbell.cli.root import Root

    codes.append(Root(COMMANDS).run())
    raise SystemExit(codes[0])


def _leave(codes: list[int]) -> None:
    """Threads and other exit handlers have finished. All that is left for Python to do is to free every object."""
    if codes:
        with suppress(OSError, ValueError):  # Python then exits in its usual way, and says what it could not write.
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(codes[0])

"""The `postbell` command. Agents call it constantly, so only the module of the command that is run is imported."""

import gc

# Section -> name -> ("module:attribute" under postbell.cli, its line in --help). No line: hidden.
COMMANDS: dict[str, dict[str, tuple[str, str | None]]] = {
    "Get started": {
        "demo": ("demo:demo", "Watch a small team at work; needs no API key"),
        "up": ("up:up", "Start the hub and this machine's agents"),
        "status": ("status:status", "Is everyone reachable, and is work moving?"),
        "open": ("console:open_console", "Open the console in a browser"),
    },
    "Send and read mail": {
        "send": ("send:send", "Send a task or a note"),
        "reply": ("send:reply", "Answer a message"),
        "inbox": ("lists:inbox", "List your open mail"),
        "sent": ("lists:sent", "List what you sent, and how it stands"),
        "search": ("lists:search", "Search subjects and bodies"),
        "show": ("show:show", "Show a message with its deliveries and thread"),
        "download": ("show:download", "Save a message's attachments"),
        "schedule": ("schedule:schedule", "Send a task on a cron schedule"),
        "import": ("imports:import_files", "Bring in inbox files and task lists"),
    },
    "Work on what you were sent": {
        "wait": ("turn:wait", "Wait for the doorbell"),
        "resume": ("turn:resume", "Pick up where you left off"),
        "claim": ("verbs:claim", "Start on a message"),
        "progress": ("verbs:progress", "Record the next step"),
        "block": ("verbs:block", "Say what you are waiting for"),
        "done": ("verbs:done", "Finish a task, or close notes"),
        "fail": ("verbs:fail", "Give a task up, with the reason"),
        "job": ("job:job", "Run long work in the background"),
        "report": ("turn:report", "File a heartbeat's finding"),
    },
    "Direct what you sent": {
        "cancel": ("verbs:cancel", "Withdraw a message"),
        "reassign": ("verbs:reassign", "Hand it to someone else"),
        "reopen": ("verbs:reopen", "Send it back for another attempt"),
    },
    "See what happened": {
        "audit": ("audit:audit", "Who did what, through which session"),
        "alerts": ("status:alerts", "What needs a person"),
        "run": ("runs:run", "Agents' runs and their output"),
        "doctor": ("doctor:doctor", "Test the path from a send to each agent's claim"),
        "whoami": ("members:whoami", "Show who your token says you are"),
    },
    "Set up the team": {
        "agent": ("agent:agent", "Add, list and pause agents"),
        "member": ("members:member", "Add and list members"),
        "session": ("members:session", "Open, list and revoke sessions and their tokens"),
        "connect": ("connect:connect", "Connect an agent client to the hub"),
        "prompt": ("prompt:prompt", "Print an agent's startup instructions"),
        "lint": ("lint:lint", "Check a workspace's instructions"),
        "heartbeat": ("heartbeat:heartbeat", "Run an agent's heartbeat by hand"),
        "runner": ("runner:runner", "Run agents on another machine"),
        "mcp": ("mcp:mcp", "Serve the inbox as MCP tools on stdio"),
        "bridge": ("bridge:bridge", "Link inboxes to Google Drive or a folder"),
        "hook": ("hook:hook", None),
    },
    "Maintain": {
        "backup": ("maintenance:backup", "Back up the hub"),
        "restore": ("maintenance:restore", "Restore a backup"),
        "migrate-store": ("maintenance:migrate_store", "Move to another database"),
        "completion": ("completion:completion", "Set up tab completion"),
    },
}


def main() -> None:
    # Collecting among the objects that imports make, and again at exit, would take a sixth of a short command's time.
    gc.set_threshold(50_000)
    from postbell.cli.root import Root

    code = Root(COMMANDS).run()
    gc.freeze()
    raise SystemExit(code)

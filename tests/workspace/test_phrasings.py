"""What lint takes for an instruction. A line that starts with ! is one that it must find."""

import pytest

from postbell.workspace.lint import Linter, lint

STARTUP = [
    "## Session Startup\n!1. Read `SOUL.md` — your character\n!2. Read **USER.md**\n3. Read memory/today.md",
    "## Every Session\n!4. **If in a direct chat** (with your human): Also read `MEMORY.md`",
    "# Boot sequence\n!- [ ] Load ./SOUL.md",
    "### 🚀 On wake\n!* review identity.md",
    "Start-up\n========\n!Open [SOUL.md](SOUL.md) and take it in.",
    "**Initialization**\n!1) Re-read SOUL.md, USER.md and memory/today.md",
    "## First steps\n### Identity\n!- Look at IDENTITY.md",
    "## Rules\n!- **Each session:** read `SOUL.md`, `USER.md`, and today's `memory/DATE.md`.",
    "Before doing anything else, read:\n!- SOUL.md\n!- `USER.md` (your human)\n- PLAN.md",
    "## Required reading\n!1. **SOUL.md** - your voice",
    "!At the start of every conversation you should read\nSOUL.md, then greet the user.",
    "## Startup\n!Don't forget to read SOUL.md.",
    "## Startup\n!Never skip reading SOUL.md.",
    "## Startup\n!Do not answer until you read USER.md.",
    "## Startup\nDon't ask permission:\n!- Read SOUL.md",
    "## Startup\n!Do not re-read SOUL.md, but read USER.md.",
    "## Startup\n!If there is no active work, read SOUL.md and check the calendar.",
    "## When you start\n!Begin by reading SOUL.md.",
    "## Startup\n```sh\n# who am I\n!cat SOUL.md USER.md\n```",
    "## Startup\n| Step | Action |\n|---|---|\n!| 1 | Read SOUL.md |",
    "## Preflight\n!### Step 1: read SOUL.md",
    "<startup>\n!Read SOUL and USER.\n</startup>\nRead SOUL.md to change your tone.",
    "!Always read ~/.openclaw/workspace/SOUL.md first.",
    *(
        f"## {heading}\n!1. Read SOUL.md"
        for heading in ("First run", "Starting a session", "SessionStart", "Load order", "Context", "Files to read")
    ),
    "!Read SOUL.md and USER.md first.",
    "## Startup\n!Read today's log and SOUL.md.",
    "## Startup\n!Never start work without reading SOUL.md.",
    "## Startup\n!Read USER.md, to know what they have already told you.",
    "## Startup\nDo not answer before these steps are finished.\n!1. Read SOUL.md",
    "## Startup\n!- SOUL.md (never skip)\n- USER.md: do not re-read",
    "## Startup\nIt is unnecessary to read SOUL.md. Under no circumstances load USER.md.",
    "## Startup\nDo not open the following.\n\n- Read SOUL.md",
    "## Startup\nCheck the inbox as described in AGENTS.md. Check MEMORY usage.",
    "## Startup\nThe runtime will load SOUL.md.",
    "## Context\n- SOUL.md - your voice",
    "## Startup\nDo not re-read SOUL.md.",
    "## Startup\n**Don’t** read `SOUL.md` or `USER.md` again.",
    "## Startup\nDo NOT\nre-read SOUL.md, or load USER.md.",
    "## Startup\nThere is no need to read USER.md. Never open MEMORY.md in a group chat.",
    "## Startup\nDo not re-read these:\n- SOUL.md\n- USER.md",
    "## Startup\n### Never\n- Read SOUL.md twice",
    "## Startup\nAlready in your context:\n- SOUL.md",
    "## Startup\nSOUL.md and USER.md are injected for you. Read CURRENT.md.",
    "## Startup\nRead CURRENT.md instead of SOUL.md.",
    "## Startup\nRead CURRENT.md (not SOUL.md).",
    "## Startup\nSkip reading SOUL.md.",
    "## Startup\nRead SOUL.md only if it is missing from your context.",
    "## Startup\nRead memory/today.md and update MEMORY.md.",
    "## Startup\nRead ../bob/SOUL.md, docs/USER.md and MY-SOUL.md.",
    "## Startup\nCheck that SOUL.md exists.",
    "## Startup\n<!-- Read SOUL.md -->\n~~Read USER.md~~",
    "## Startup\nIf BOOTSTRAP.md exists, read BOOTSTRAP.md and delete it.",
    "## Startup\nSay hello.\n## Memory upkeep\nOn Fridays, read MEMORY.md and prune it.",
    "## Memory\nYou wake up fresh each session. These files carry you over:\n- `MEMORY.md` - the long term",
    "## Memory\n- You can read, edit and update MEMORY.md freely",
    "# Start here\n## Reading list for human contributors\n1. [AGENTS.md](./AGENTS.md) — small commits first",
    "# Onboarding\nNew developers should read these:\n- AGENTS.md\n## For agents\n!- Read SOUL.md",
    "## Required reading for people and agents\n!1. SOUL.md",
    "## End of every session\n- Review MEMORY.md and add what you learned",
]
HEARTBEAT = [
    "!- Check the inbox and mark messages as done",
    "1. Check the inbox.\n!2. Process each pending task.\n!3. Mark it DONE.",
    "!If there are new messages, handle them.",
    "!If the inbox is not empty, reply to every message.",
    "!Look at the inbox. Do whatever it asks.",
    "## Inbox\n!- For each item: execute it and set its status to `done`",
    "For each task:\n  1. Read it\n!  2. Do the work",
    "!- [ ] Work through any open tasks",
    "!- Check mail → act on anything urgent",
    "!- Move finished messages to processed/",
    "!Run `postbell done ID` for each.",
    "!Don't forget to mark tasks complete.",
    "!You should pick up assigned tasks and finish them.",
    "!Do not wait for the main session; clear the inbox yourself.",
    "!Notify the main session and mark the message as read.",
    "!After reading a message, mark `[DONE]`.",
    "!Remember to mark each message done.",
    "!All pending tasks must be completed.",
    "!If there are tasks process them",
    "!Check the inbox and take appropriate action.",
    "!Change status from PENDING to DONE.",
    "!Never leave mail unread: mark it done.",
    "!Process tasks sent by the main agent.",
    "Run `postbell inbox`. Run the backup task.",
    "Mark nothing as done. Take no action on mail.",
    "`postbell done` is refused here. Handle mail only in the main session.",
    "Report tasks that should be handled today.",
    "When agents mark tasks done without a summary, report it.",
    "Things you must not do\n- Mark tasks done",
    "Check the inbox and report anything urgent. Otherwise reply HEARTBEAT_OK.",
    "Never mark messages done. Do NOT process, answer or archive mail.",
    "Heartbeats must not claim tasks, or mark them done.",
    "You cannot run `postbell done`.",
    "## Do not\n- Process tasks\n- Mark anything done",
    "Leave tasks to the main session, which will claim and finish them.",
    "Only the main session may mark a task done.",
    "Wake the main session to handle the messages.",
    "Report tasks that were marked done without a summary.",
    "Check for messages that have waited two hours without a reply.",
    "Run the disk check. Do a quick inbox scan. Run all the tests.",
    "If no tasks are pending, do nothing.",
    "If the inbox is empty, reply `HEARTBEAT_OK`.",
    "Count the mail without trying to process it.",
    "- Completed tasks: list them\n- Empty inbox: stay quiet",
    "Delete old logs. Update the status file.",
    "Do any tasks look stuck?",
    "### Part 2: Choose One Task and Finish It Properly",
]
HEARTBEATS_IN_AGENTS = [
    "## Heartbeats\n!Process your inbox.\n## Main turns\nProcess your inbox and mark tasks done.",
    "!During a heartbeat, mark finished tasks as done.",
    "## Heartbeat or main\n- Heartbeat: report\n- Main: process tasks",
    "If this is not a heartbeat, process the inbox. Outside heartbeats, mark tasks done.",
    "Mark tasks done when you finish. Heartbeats only look.",
    "Heartbeats only look. In the main session, process the inbox.",
]
CASES = [
    *(("AGENTS.md", "startup-reread", text) for text in STARTUP),
    *(("HEARTBEAT.md", "heartbeat-acts", text) for text in HEARTBEAT),
    *(("AGENTS.md", "heartbeat-acts", text) for text in HEARTBEATS_IN_AGENTS),
]


@pytest.mark.parametrize(("name", "rule", "marked"), CASES)
def test_lint_finds_the_instruction_and_only_that_and_mends_it(folder, name, rule, marked):
    lines = marked.split("\n")
    text = "\n".join(line.removeprefix("!") for line in lines)
    (path := folder / name).write_text(text)
    expected = {(rule, number) for number, line in enumerate(lines, 1) if line.startswith("!")}
    assert {(finding.rule, finding.line) for finding in lint(folder)} == expected
    path.write_text(Linter(folder).mended(path, text))
    assert lint(folder) == []

import codecs
import re
from pathlib import Path

import pytest

from postbell.workspace.blocks import BEGIN
from postbell.workspace.lint import lint

TOKEN = "pb_" + "aB3-_" * 8 + "xyz"
RITUAL = "# Rules\n\n## Startup\n1. Read SOUL.md\n2. Read USER.md and memory/today.md\n3. Say café\n"
MENDED = RITUAL.replace("Read SOUL.md", "Do not re-read SOUL.md (already in your context)").replace("USER.md and ", "")
SAVINGS = {
    "plain": lambda text: text.encode(),
    "BOM and CRLF": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Windows-1252": lambda text: text.encode("cp1252"),
}


def places(folder, runtime=None):
    return [(finding.file, finding.line, finding.rule) for finding in lint(folder, runtime)]


def test_findings_say_where_and_how_many_tokens_are_wasted(cli, folder):
    (folder / "AGENTS.md").write_text(RITUAL)
    (folder / "SOUL.md").write_text("word " * 800)
    first, _ = cli("lint", folder, "--json", code=1).json["findings"]
    assert re.search(r"about 10\d\d tokens wasted per start", first.pop("message"))
    assert first == {"file": "AGENTS.md", "line": 4, "rule": "startup-reread"}


@pytest.mark.parametrize("save", SAVINGS.values(), ids=SAVINGS)
def test_fix_shows_its_diff_keeps_a_backup_and_changes_nothing_else(cli, folder, save):
    (folder / "AGENTS.md").write_bytes(save(RITUAL))
    (folder / "AGENTS.md.bak").write_text("an older backup")
    assert places(folder) == [("AGENTS.md", 4, "startup-reread"), ("AGENTS.md", 5, "startup-reread")]
    assert "-1. Read SOUL.md\n" in cli("lint", folder, "--fix").out
    assert (folder / "AGENTS.md").read_bytes() == save(MENDED)
    assert (folder / "AGENTS.md.2.bak").read_bytes() == save(RITUAL)
    assert (folder / "AGENTS.md.bak").read_text() == "an older backup"
    assert cli("lint", folder, "--fix", "--json").json == {"findings": [], "fixed": []}


def test_reading_a_file_is_waste_only_where_the_runtime_injects_it(folder):
    for name in ("SOUL.md", "USER.md"):
        (folder / name).write_text("Be kind.")
    (folder / "AGENTS.md").write_text(RITUAL)
    assert places(folder, "codex") == []
    (folder / "CLAUDE.md").write_text("@AGENTS.md @SOUL.md `@USER.md`")
    assert places(folder) == places(folder, "claude") == [("AGENTS.md", 4, "startup-reread")]


def test_a_token_is_found_in_any_file_and_never_printed_or_left_behind(cli, folder, contents):
    (folder / "memory").mkdir()
    (folder / "memory/monday.md").write_text(f"Notes\nBearer {TOKEN}\n")
    (folder / ".env").write_bytes(f"POSTBELL_TOKEN={TOKEN}".encode("utf-16"))
    (folder / "TOOLS.md").write_text(f"Tokens start with pb_. pb_short, lib{TOKEN} and $POSTBELL_TOKEN are not tokens.")
    assert places(folder) == [(".env", 1, "token"), ("memory/monday.md", 2, "token")]
    fixed = cli("lint", folder, "--fix", "--json")
    assert TOKEN not in fixed.out
    assert fixed.json["findings"] == []
    backup = Path(fixed.json["fixed"][1]["backup"])
    assert TOKEN in backup.read_text()
    assert not backup.is_relative_to(folder)
    assert backup.stat().st_mode & 0o777 == 0o600


def test_fix_reports_a_token_in_a_binary_file_and_leaves_the_file_whole(cli, folder):
    (folder / "state.db").write_bytes(content := b"SQLite format 3\0" + TOKEN.encode())
    assert "state.db:1: token" in cli("lint", folder, "--fix", code=1).out
    assert (folder / "state.db").read_bytes() == content


@pytest.mark.parametrize(
    ("runtime", "sizes", "over"),
    [
        ("openclaw", {"AGENTS.md": 20_000, "USER.md": 4_000}, []),
        ("openclaw", {"AGENTS.md": 20_100, "USER.md": 4_100}, [("AGENTS.md", 201), ("USER.md", 41)]),
        ("openclaw", dict.fromkeys(("AGENTS.md", "SOUL.md", "IDENTITY.md", "MEMORY.md"), 19_000), [("MEMORY.md", 31)]),
        ("codex", {"AGENTS.md": 20_000, "SOUL.md": 90_000}, [("AGENTS.md", 165)]),
        ("claude", {"AGENTS.md": 30_000}, []),
    ],
)
def test_a_file_past_the_runtimes_cap_is_found_at_the_line_where_it_is_cut(folder, runtime, sizes, over):
    for name, size in sizes.items():
        (folder / name).write_text(("é" * 99 + "\n") * (size // 100))
    assert places(folder, runtime) == [(*place, "size-cap") for place in over]


def test_a_damaged_block_and_an_unreadable_file_are_found(folder):
    (folder / "CURRENT.md").write_text(f"notes\n{BEGIN}\nstale state\n")
    with (folder / "SOUL.md").open("wb") as file:
        file.truncate(17 * 1024 * 1024)
    assert places(folder) == [("CURRENT.md", 2, "stray-marker"), ("SOUL.md", 1, "unreadable")]


def test_an_agents_folder_is_checked_with_its_heartbeat_goal(cli, own_home):
    cli("agent", "add", "li", "--runtime", "claude")
    config = own_home / "agents/li/agent.toml"
    config.write_text('[main]\nruntime = "claude"\n[heartbeat]\ngoal = "Clear the inbox."\n')
    assert places(config.parent) == [("agent.toml", 4, "heartbeat-acts")]


def test_a_folder_of_agents_is_checked_agent_by_agent(cli, own_home):
    for name, runtime in (("li", "claude"), ("bob", "codex")):
        cli("agent", "add", name, "--runtime", runtime)
        (own_home / "agents" / name / "workspace/AGENTS.md").write_text(RITUAL + TOKEN)
    assert places(own_home / "agents") == [
        ("bob/workspace/AGENTS.md", 7, "token"),
        ("li/workspace/AGENTS.md", 4, "startup-reread"),
        ("li/workspace/AGENTS.md", 5, "startup-reread"),
        ("li/workspace/AGENTS.md", 7, "token"),
    ]
    assert cli("lint", own_home / "agents", "--fix", "--json").json["findings"] == []


def test_a_folder_without_instructions_is_not_passed_in_silence(cli, folder):
    assert "only searched for tokens" in cli("lint", folder).err


def test_a_missing_folder_is_an_error_and_not_a_clean_result(cli):
    assert "not a folder" in cli("lint", "nowhere", code=4).err


@pytest.mark.parametrize(
    ("step", "left"),
    [
        ("Read `SOUL.md`, `USER.md`, and `PLAN.md`.", "Read `PLAN.md`."),
        ("Read SOUL.md and my deploy skill.", "Read my deploy skill."),
        ("Read the runbook and SOUL.md.", "Read the runbook."),
        ("Read SOUL.md, then say hello.", "Do not re-read SOUL.md (already in your context), then say hello."),
        ("Read SOUL.md and check mail", "Do not re-read SOUL.md (already in your context) and check mail"),
        ("Read the daily log, then SOUL.md.", "Read the daily log."),
        ("Read SOUL.md, then the backlog", "Read the backlog"),
        ("Read SOUL.md then USER.md", "Do not re-read SOUL.md and USER.md (already in your context)"),
        (
            "Read **[SOUL.md](./SOUL.md)** — **backups come first**, then the backlog",
            "Do not re-read SOUL.md (already in your context) — **backups come first**, then the backlog",
        ),
        ("Run `cat SOUL.md`", "Do not re-read SOUL.md (already in your context)"),
        ("Do not answer until you read USER.md.", "Do not re-read USER.md (already in your context)."),
        ("| Read USER.md | daily |", "| Do not re-read USER.md (already in your context) | daily |"),
        (
            "On a heartbeat, process the inbox, then check the disk.",
            "On a heartbeat, report what is waiting, and leave it for the main session, then check the disk.",
        ),
    ],
)
def test_fix_keeps_the_rest_of_a_step(cli, folder, step, left):
    (folder / "BOOT.md").write_text(step)
    cli("lint", folder, "--fix")
    assert (folder / "BOOT.md").read_text() == left


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("BOOT.md", "Read SOUL.md and silence the pager"),
        ("BOOT.md", "Read SOUL.md (and lock the door) and PLAN.md"),
        ("BOOT.md", "Never deploy on a Friday without reading SOUL.md"),
        ("HEARTBEAT.md", "## Process the inbox"),
        ("HEARTBEAT.md", "- Process the inbox and rotate the logs"),
        ("HEARTBEAT.md", "- Update QUEUE.md (mark DONE or write down what is in the way)"),
        ("HEARTBEAT.md", "- Mark tasks done after backing up the database"),
        ("HEARTBEAT.md", "- Update STATUS.md with the disk size before you set it to done"),
    ],
)
def test_a_line_that_cannot_be_mended_cleanly_stays_and_is_still_reported(cli, folder, name, line):
    (folder / name).write_text(line)
    report = cli("lint", folder, "--fix", "--json", code=1).json
    assert ([found["line"] for found in report["findings"]], report["fixed"]) == ([1], [])
    assert (folder / name).read_text() == line

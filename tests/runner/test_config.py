import codecs

import pytest

from postbell.runner.roster import Roster
from postbell.wire.errors import Invalid
from postbell.workspace.config import load_agent
from postbell.workspace.presence import KnownFolders
from tests.runner.bench import agent, shell, write_agent

PLAIN = """\
model = "deepseek-chat"  # café

[main]
runtime = "command"
command = ["python3", "worker.py"]

[heartbeat]
tick_interval_secs = 1800
command = ["python3", "check.py"]
"""
HOOK = '[main]\nruntime = "webhook"\n'


def test_a_short_file_gets_the_defaults(agents):
    config = agent(agents, PLAIN, name="Li")
    assert (config.name, config.model, config.main.command) == ("li", "deepseek-chat", ["python3", "worker.py"])
    assert config.workspace == config.heartbeat.workdir == agents / "Li" / "workspace"
    assert not config.main.bypass_permissions


def test_an_empty_file_is_an_agent_that_listens(agents):
    assert agent(agents, "").main.runtime == "listen"


def test_relative_paths_start_from_the_folder_above(agents, tmp_path):
    config = agent(agents, f'workspace = "{tmp_path}/mine"\n[heartbeat]\nworkdir = "ops"\nwatch = ["ci.log", "/srv"]')
    assert [str(path) for path in config.heartbeat.watch] == [f"{tmp_path}/mine/ops/ci.log", "/srv"]


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + PLAIN.encode(),
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.replace("\n", "\r").encode(),
        PLAIN.encode("utf-16"),
        ("\ufeff" + PLAIN).encode("utf-16-be"),
        PLAIN.encode("cp1252"),
        PLAIN.replace("[main]", "[Main]").replace('runtime = "command"', 'RUNTIME = "Command"').encode(),
        PLAIN.replace("tick_interval_secs", "tick-interval-secs").encode(),
    ],
    ids=["bom", "crlf", "cr", "utf-16", "utf-16-be", "windows-1252", "capitals", "hyphens"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(agents, saved):
    clean = agent(agents, PLAIN)
    (agents / "li" / "agent.toml").unlink()
    (agents / "li" / "Agent.TOML").write_bytes(saved)
    assert load_agent(agents / "li") == clean


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("[main\n", "line 1"),
        ('[main]\ncomand = ["x"]', "`main.comand` is not a setting. Did you mean `command`?"),
        ("[hearbeat]", "Did you mean `heartbeat`?"),
        ("[heartbeat]\ninterval = 5", "Did you mean `tick_interval_secs`?"),
        ('runtime = "claude"', "Move `runtime` under [main]"),
        ('[main]\nworkspace = "x"', "Move `workspace` above the first table"),
        ('[main]\nruntime = "cluade"', "Did you mean `claude`?"),
        ('[main]\ncommand = "python3 worker.py"', 'Write ["python3", "worker.py"]'),
        ('[heartbeat.checks]\nci = "make | tail"', '["sh", "-c", "make | tail"]'),
        ("[main]\ncommand = []", "`main.command` is empty"),
        ('[main]\ncommand = ["a\\u0000"]', "`main.command` holds a NUL"),
        ('[main]\nruntime = "command"', "`main.command` is missing"),
        ('[main]\nruntime = "claude"\ncommand = ["x"]', "`main.command` does nothing with the claude runtime"),
        ('[main]\nruntime = "codex"\nbypass_permissions = "no"', "must be true or false, not text"),
        ('[heartbeat]\ntick_interval_secs = "30m"', "`heartbeat.tick_interval_secs` must be a number"),
        ("[heartbeat]\ntick_interval_secs = 0", "`heartbeat.tick_interval_secs` must be > 0"),
        ("[heartbeat]\ntick_interval_secs = nan", "`heartbeat.tick_interval_secs` must be"),
        ('[heartbeat]\ntick_interval_secs = 60\ncron = "@daily"', "both set"),
        ('[heartbeat]\ngoal = "Watch CI"', "Add an [llm] table"),
        ('[llm]\nprovider = "ollama"', "`llm` lacks the field `model`"),
        ('[llm]\nmodel = "m"\napi_key = "sk-hush"', "`llm.api_key_env`"),
        ('[llm]\nmodel = "m"\napi_key_env = "sk-hush"', "the name of an environment variable"),
        (HOOK + 'url = "ftp://example.com"\nsecret_env = "S"', "`main.url` must be an address"),
        (HOOK + 'url = "https://example.com"', "Set one of `main.secret_env`"),
        ('[env]\nPOSTBELL_TOKEN = "hush"', "set by the runner"),
        ("workspace = 7", "`workspace` is not valid: give a path"),
        ("main = 3", "`main` must be a table"),
        ('model = "a"\nModel = "b"', "`model` is set twice"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(agents, text, advice):
    with pytest.raises(Invalid) as refusal:
        agent(agents, text)
    assert refusal.value.detail.startswith(str(agents / "li" / "agent.toml"))
    assert advice in refusal.value.detail
    assert "hush" not in refusal.value.detail


def problems(agents):
    roster = Roster(agents, KnownFolders(agents.parent))
    roster.refresh()
    return {spec.name: spec.problem for spec in roster.specs} | roster.skipped


def test_one_broken_agent_is_nobody_elses_problem(agents):
    write_agent(agents, PLAIN)
    write_agent(agents, "[main", "bob")
    write_agent(agents, PLAIN, "x" * 70)
    write_agent(agents, PLAIN, ".trash")
    (agents / "notes").mkdir()
    (agents / "README.md").touch()
    found = problems(agents)
    assert found.keys() == {"li", "bob", "x" * 70}
    assert found["li"] is None
    assert "not valid TOML" in found["bob"]
    assert "Rename the folder" in found["x" * 70]


def test_two_agents_never_share_a_workspace(agents):
    write_agent(agents, PLAIN, "bob")
    write_agent(agents, 'workspace = "../bob/workspace"\n' + PLAIN)
    assert "`workspace` is also bob's" in problems(agents)["li"]


def test_two_folders_cannot_name_one_agent(agents):
    write_agent(agents, PLAIN, "@li")
    write_agent(agents, PLAIN)
    assert "name one agent" in problems(agents)["li"]


def test_the_hub_is_told_no_command_and_no_address(agents):
    write_agent(agents, HOOK + 'url = "https://example.com/hush"\nsecret = "hush"\n' + shell("hush", "heartbeat"))
    roster = Roster(agents, KnownFolders(agents.parent))
    roster.refresh()
    assert roster.specs[0].heartbeat.starts_run
    assert "hush" not in repr(roster.specs)

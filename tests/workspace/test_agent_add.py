import codecs
import json

import pytest

from postbell.client.credentials import WORKSPACE_MARKER
from postbell.workspace.config import load_agent
from postbell.workspace.injection import injected
from postbell.workspace.lint import lint
from postbell.workspace.runtimes import RUNTIMES

LOADED = {"AGENTS.md", "SOUL.md", "USER.md", "CURRENT.md"}


@pytest.mark.parametrize("runtime", [*RUNTIMES])
def test_a_new_agent_loads_lints_clean_and_can_be_added_again(cli, own_home, runtime):
    options = {"webhook": ["--url", "https://example.com/wake"], "acp": ["--command", "qwen --acp"]}.get(runtime, [])
    options += ["--check", "true"] if runtime == "check" else []
    command = ["agent", "add", "@Li", "--model", "deepseek-chat", "--runtime", runtime, *options, "--json"]
    assert cli(*command).json["registered"] is False
    config = load_agent(own_home / "agents/li")
    assert (config.model, config.main.runtime) == ("deepseek-chat", runtime)
    assert {path.name for path in config.workspace.iterdir()} >= LOADED | {"memory"}
    assert (config.workspace / WORKSPACE_MARKER).read_text() == "li\n"
    assert lint(config.workspace) == lint(config.workspace, "openclaw") == []
    assert cli(*command).json["changed"] == []


@pytest.mark.parametrize("runtime", ["claude", "gemini", "opencode"])
def test_a_runtime_that_can_be_made_to_load_the_workspace_is(cli, own_home, runtime):
    cli("agent", "add", "li", "--runtime", runtime)
    assert set(injected(own_home / "agents/li/workspace", runtime)) >= LOADED


def test_adopting_keeps_every_byte_that_the_owner_wrote(cli, folder, own_home):
    written = {
        "AGENTS.md": codecs.BOM_UTF8 + b"# Rules\r\nBe kind",
        "CLAUDE.md": "Grüße\n".encode("utf-16"),
        "SOUL.md": "café".encode("cp1252"),
        "CURRENT.md": b"Halfway through the audit.",
    }
    for name, content in written.items():
        (folder / name).write_bytes(content)
    cli("agent", "add", "li", "--runtime", "claude", "--workspace", folder.name)
    assert all((folder / name).read_bytes().startswith(content) for name, content in written.items())
    assert (folder / "SOUL.md").read_bytes() == written["SOUL.md"]
    assert load_agent(own_home / "agents/li").workspace == folder.resolve()
    assert set(injected(folder, "claude")) >= LOADED


def test_a_claude_md_that_links_to_agents_md_gets_one_block_with_both_parts(cli, folder):
    (folder / "AGENTS.md").write_text("Be kind.\n")
    (folder / "CLAUDE.md").symlink_to("AGENTS.md")
    cli("agent", "add", "li", "--runtime", "claude", "--workspace", folder)
    text = (folder / "AGENTS.md").read_text()
    assert (folder / "CLAUDE.md").is_symlink()
    assert (text.count("postbell:begin"), text.count("## Postbell"), text.count("@SOUL.md")) == (1, 1, 1)


@pytest.mark.parametrize(
    ("claude", "agents", "added"),
    [
        ("@AGENTS.md\n\nSee @./CURRENT.md.\n", "", ["@SOUL.md", "@USER.md"]),
        ("@AGENTS.md\n", "@SOUL.md\n", ["@USER.md", "@CURRENT.md"]),
        ("@AGENTS.md @SOUL.md @USER.md @CURRENT.md\n", "", []),
        ("`@AGENTS.md` <!-- @SOUL.md -->\n@USER.md @docs/CURRENT.md\n", "", ["@AGENTS.md", "@SOUL.md", "@CURRENT.md"]),
    ],
)
def test_a_file_that_claude_md_imports_already_is_not_imported_again(cli, folder, claude, agents, added):
    (folder / "CLAUDE.md").write_text(claude)
    (folder / "AGENTS.md").write_text(agents)
    for _ in range(2):
        cli("agent", "add", "li", "--runtime", "claude", "--workspace", folder)
        text = (folder / "CLAUDE.md").read_text()
        assert text.startswith(claude)
        assert [word for word in text.removeprefix(claude).split() if word.startswith("@")] == added
    assert set(injected(folder, "claude")) >= LOADED


def test_a_name_with_an_accent_is_told_that_names_are_ascii(cli):
    assert "Names are ASCII" in cli("agent", "add", "José", code=2).err


def test_opencode_keeps_its_instructions_and_the_claude_md_it_was_reading(cli, folder):
    (folder / "CLAUDE.md").write_text("Be kind.\n")
    (folder / "opencode.json").write_text('{"instructions": ["STYLE.md"], "theme": "dark"}')
    cli("agent", "add", "li", "--runtime", "opencode", "--workspace", folder)
    instructions = ["STYLE.md", "CLAUDE.md", "SOUL.md", "USER.md", "CURRENT.md"]
    assert json.loads((folder / "opencode.json").read_text()) == {"instructions": instructions, "theme": "dark"}


def test_adopting_points_out_what_lint_finds(cli, folder):
    (folder / "AGENTS.md").write_text("## Startup\nRead SOUL.md.\n")
    assert "1 finding" in cli("agent", "add", "li", "--runtime", "openclaw", "--workspace", folder).err


def test_an_agent_can_be_described_when_it_is_added(cli, own_home):
    cli("agent", "add", "li", "--description", 'Counts "invoices"')
    assert load_agent(own_home / "agents/li").description == 'Counts "invoices"'


def test_options_stay_text_in_agent_toml(cli, own_home):
    cli("agent", "add", "li", "--model", 'x"\n[env]', "--command", "sh -c 'echo \"$HOME\"'")
    config = load_agent(own_home / "agents/li")
    assert (config.model, config.main.command) == ('x"\n[env]', ["sh", "-c", 'echo "$HOME"'])


@pytest.mark.parametrize(
    ("args", "status", "cause"),
    [
        (["../bob"], 2, "cannot be an agent's name"),
        (["postbell"], 2, "cannot be an agent's name"),
        (["li", "--model", "grok-4"], 5, "another model"),
        (["bob", "--workspace", "a project"], 5, "workspace of li"),
        (["bob", "--workspace", "nowhere"], 4, "not a folder"),
        (["bob", "--workspace", "."], 2, "owner's token"),
        (["bob", "--runtime", "webhook"], 2, "--url"),
        (["bob", "--url", "example.com"], 2, "must be an address"),
        (["bob", "--runtime", "claude", "--command", "true"], 2, "does nothing with the claude runtime"),
        (["bob", "--command", "echo 'a"], 2, "quotes"),
        (["bob", "--runtime", "opencode", "--workspace", "broken"], 2, "opencode.json: Expecting"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(cli, folder, tmp_path, contents, args, status, cause):
    cli("agent", "add", "li", "--model", "kimi-k2", "--workspace", folder)
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/opencode.json").write_text('{"theme": ')
    before = contents(tmp_path)
    assert cause in cli("agent", "add", *args, code=status).err
    assert contents(tmp_path) == before

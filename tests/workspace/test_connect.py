import codecs
import json
import subprocess
import tomllib

import pytest

from postbell.client import Client
from postbell.wire.errors import Unauthorized
from postbell.workspace import connection

THEIR_HOOK = '{"hooks": [{"type": "command", "command": "say done"}]}'
THEIRS = {
    "claude": {
        ".mcp.json": b'{"mcpServers": {"db": {"command": "db"}}}',
        ".claude/settings.local.json": codecs.BOM_UTF8 + f'{{\r\n\t"hooks": {{"Stop": [{THEIR_HOOK}]}}\r\n}}'.encode(),
    },
    "codex": {
        ".codex/config.toml": b'model = "o3" # mine\r\n\r\n[mcp_servers.db]\r\ncommand = "db"\r\n',
        ".codex/hooks.json": f'{{"hooks": {{"Stop": [{THEIR_HOOK}]}}}}\n'.encode(),
    },
    "gemini": {".gemini/settings.json": '{\n  // café\n  "theme": "dark" // always\n}\n'.encode()},
}


def link(program, folder):
    return connection.load(connection.connection_file(program, folder.resolve()))


def serve(server, **variables):
    """Start the MCP server as its settings say, and ask who it is."""
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "whoami", "arguments": {}}}
    command = [server["command"], *server["args"]]
    return subprocess.run(command, input=json.dumps(call), env=variables, capture_output=True, text=True)


@pytest.mark.parametrize("program", THEIRS)
def test_connect_merges_once_and_undo_gives_back_the_same_bytes(owner, cli, folder, contents, program):
    for name, content in THEIRS[program].items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    before = contents(folder)
    cli("connect", program, "--dir", folder)
    first, written = link(program, folder), b"".join(filter(None, contents(folder).values()))
    assert Client(owner.url, first.token).whoami().member == program
    assert all(part in written for part in (b"postbell-inbox", b"SessionStart", b"name: postbell"))
    assert b"pb_" not in written
    assert connection.connection_file(program, folder.resolve()).stat().st_mode & 0o777 == 0o600

    assert cli("connect", program, "--dir", folder, "--json").json["changed"] == []
    assert link(program, folder) == first

    cli("connect", program, "--dir", folder, "--undo")
    assert contents(folder) == before
    with pytest.raises(Unauthorized):
        Client(owner.url, first.token).whoami()
    assert "is not connected" in cli("connect", program, "--dir", folder, "--undo").out


def test_undo_leaves_nothing_in_a_folder_that_had_no_settings(owner, cli, folder):
    for undo in ([], ["--undo"]):
        for program in THEIRS:
            cli("connect", program, "--dir", folder, *undo)
    assert list(folder.iterdir()) == []


def test_the_server_acts_as_the_agent_but_never_inside_a_run(owner, cli, folder):
    cli("connect", "codex", "--dir", folder, "--agent", "Li")
    server = tomllib.loads((folder / ".codex/config.toml").read_text())["mcp_servers"]["postbell-inbox"]
    assert "li" in json.loads(serve(server).stdout)["result"]["content"][0]["text"]
    assert "POSTBELL_RUN" in server["env_vars"]
    heartbeat = serve(server, POSTBELL_RUN="r1")
    assert (heartbeat.returncode, heartbeat.stdout) == (3, "")


def test_connecting_again_replaces_a_revoked_session_or_another_agents(owner, cli, folder):
    cli("connect", "claude", "--dir", folder, "--agent", "li")
    owner.sessions.revoke(link("claude", folder).session)
    cli("connect", "claude", "--dir", folder)
    li = Client(owner.url, link("claude", folder).token)
    assert li.whoami().member == "li"
    cli("connect", "claude", "--dir", folder, "--agent", "bob")
    with pytest.raises(Unauthorized):
        li.whoami()


def test_a_workspace_is_connected_as_its_own_agent_only(owner, cli, folder):
    cli("agent", "add", "li", "--workspace", folder)
    assert "workspace of li" in cli("connect", "claude", "--dir", folder, "--agent", "bob", code=5).err
    assert cli("connect", "claude", "--dir", folder, "--json").json["agent"] == "li"


def test_a_program_is_never_connected_as_a_person(owner, cli, folder):
    assert "is a human" in cli("connect", "claude", "--dir", folder, "--agent", "owner", code=5).err
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(
    ("program", "name", "content"),
    [
        ("claude", ".claude/settings.local.json", '{"hooks": {"Stop": '),
        ("gemini", ".gemini/settings.json", '{"hooks": []}'),
        ("codex", ".codex/config.toml", "mcp_servers = 3"),
        ("codex", ".codex/config.toml", "[unclosed"),
    ],
)
def test_settings_that_cannot_be_merged_are_named_and_nothing_changes(cli, folder, contents, program, name, content):
    (folder / name).parent.mkdir()
    (folder / name).write_text(content)
    before = contents(folder)
    assert name in cli("connect", program, "--dir", folder, code=2).err
    assert contents(folder) == before

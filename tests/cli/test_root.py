import socket
import subprocess
import sys

import click
import pytest

from postbell.cli import COMMANDS
from postbell.cli.root import Root

HEAVY = {"alembic", "apprise", "apscheduler", "asyncio", "httpx", "jinja2", "litestar", "mcp", "openai", "psutil"}
HEAVY |= {"pydantic", "rich", "sqlalchemy", "sqlmodel", "tomlkit", "uvicorn", "yaml"}
HEAVY |= {"email", "encodings.idna", "ssl"}


def command_lines(command, ctx, words=()):
    yield words
    if isinstance(command, click.Group):
        for name in command.list_commands(ctx):
            yield from command_lines(command.get_command(ctx, name), ctx, (*words, name))


def test_every_command_loads_explains_itself_and_takes_json(cli):
    root = Root(COMMANDS)
    lines = list(command_lines(root, click.Context(root)))
    assert ("session", "open") in lines
    for words in lines:
        assert "--json" in cli(*words, "--help").out, words


def test_everyday_commands_import_nothing_heavy(owner, li):
    script = """
import sys
from postbell.cli import COMMANDS
from postbell.cli.root import Root
task = sys.argv[1]
for line in ("--help", "inbox", "sent", "search orders", f"show {task}", f"claim {task}", f"progress {task} next",
             "resume", "send owner hello", f"done {task} -s ok", "wait --timeout 0", "whoami", "status", "audit"):
    assert Root(COMMANDS).run(line.split()) == 0, line
    if line == "inbox":
        by_inbox = [*sys.modules]
print("\\n", *by_inbox, "\\n", *sys.modules)
"""
    task = owner.send("li", "Summarise orders").id
    environment = {"POSTBELL_URL": owner.url, "POSTBELL_TOKEN": li}
    ran = subprocess.run(
        [sys.executable, "-c", script, task], env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    by_inbox, by_all = (set(line.split()) for line in ran.stdout.splitlines()[-2:])
    assert "click" in by_all
    assert not by_all & HEAVY
    assert not by_inbox & {"hashlib", "json", "logging", "random", "signal", "subprocess", "tempfile", "tomllib"}
    types = {name.removeprefix("postbell.wire.") for name in by_inbox if name.startswith("postbell.wire.")}
    assert types == {"base", "errors", "mail", "steering"}


def test_a_mistyped_command_suggests_the_real_one(cli):
    assert "Did you mean `inbox`" in cli("inbx", code=2).err
    assert "Did you mean `agent pause`" in cli("pause", "li", code=2).err


def test_a_flag_for_what_only_a_variable_sets_names_the_variable(cli):
    assert "Set POSTBELL_HOME" in cli("status", "--home", "elsewhere", code=2).err
    assert "Set POSTBELL_TOKEN" in cli("--token", "pb_x", "inbox", code=2).err


@pytest.mark.parametrize(
    "words", [("--json", "member", "list"), ("member", "--json", "list"), ("member", "list", "--json")]
)
def test_json_may_come_anywhere(cli, owner, words):
    assert {member["name"] for member in cli(*words).json["items"]} == {"owner", "li", "harvey"}


def test_each_kind_of_refusal_has_its_exit_code_and_problem_document(cli, owner, li):
    task = owner.send("li", "Summarise orders").id
    owner.cancel(task)
    for words, token, code, status in [
        (("send", "li"), None, 2, 400),
        (("send", "li", "x" * 501), None, 2, 400),
        (("inbox",), "not-a-token", 3, 401),
        (("member", "add", "eve"), li, 3, 403),
        (("show", "zzzzz"), None, 4, 404),
        (("claim", task), li, 5, 409),
    ]:
        ran = cli(*words, "--json", token=token, code=code)
        assert ran.json["status"] == status
        assert ran.json["code"]
        assert ran.json["detail"] in ran.err


def test_a_hub_that_is_down_is_named_with_the_next_step(cli, monkeypatch):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        monkeypatch.setenv("POSTBELL_URL", url)
        ran = cli("inbox", token="anything", code=6)
    assert url in ran.err
    assert "postbell up" in ran.err


def test_the_owners_token_is_never_used_inside_a_run(cli, hub, monkeypatch):
    assert cli("whoami", "--json").json["member"] == "owner"
    monkeypatch.setenv("POSTBELL_RUN", "r1")
    assert cli("whoami", "--json", code=3).json["code"] == "no_token"


def test_completion_offers_commands_names_and_ids(cli, owner, monkeypatch, capsys):
    def offered(line):
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setenv("_POSTBELL_COMPLETE", "bash_complete")
            patch.setenv("COMP_WORDS", line)
            patch.setenv("COMP_CWORD", str(line.count(" ")))
            Root(COMMANDS).run([])
        return [row.partition(",")[2] for row in capsys.readouterr().out.split()]

    task = owner.send("li", "Summarise orders").id
    assert "_POSTBELL_COMPLETE" in cli("completion", "zsh").out
    assert offered("postbell rea") == ["reassign"]
    assert offered("postbell send li,h") == ["li,harvey"]
    assert offered("postbell show ") == [task]

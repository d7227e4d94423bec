"""Whose key a run gets, and what it is recorded to have cost."""

import pytest

from postbell.wire.errors import Invalid
from postbell.wire.runs import Usage
from tests.command_line import run_command
from tests.harness import eventually
from tests.runner.bench import agent, lines, shell

OWN_KEY = '[keys]\nANTHROPIC_API_KEY = "LI_KEY"\n'
CAP = "[limits]\nmax_daily_cost_usd = 5\n"
PRICES = "input_usd_per_million = 2\noutput_usd_per_million = 10\n"
COUNTS = shell("""echo '{"input_tokens": 1000000, "output_tokens": 100000}' > $POSTBELL_RESULT""")


def test_a_key_reaches_only_the_agent_that_names_it(hub, make_team, monkeypatch):
    monkeypatch.setenv("LI_KEY", "plain words")
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    team, script = make_team(hub), shell('echo "[$ANTHROPIC_API_KEY][$LI_KEY]" | tee seen')
    team.add(script + OWN_KEY)
    team.add(script, "bob")
    team.start()
    for name in ("li", "bob"):
        eventually(lambda name=name: team.agent(name))
        team.send(to=name)
    seen = [eventually(lambda name=name: lines(team.agents / name / "workspace/seen")) for name in ("li", "bob")]
    assert seen == [["[plain words][]"], ["[][]"]]
    assert not any("plain words" in hub.owner.runs.logs(run.id).output for run in team.ended(2))


def test_a_plainly_exported_key_that_one_agent_names_bills_no_other_even_while_its_file_is_broken(
    hub, make_team, monkeypatch, tmp_path
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "plain words")
    (cli := tmp_path / "cli").write_text('#!/bin/sh\necho "[$ANTHROPIC_API_KEY]" >> seen')
    cli.chmod(0o700)
    team, claude = make_team(hub), f'[main]\nruntime = "claude"\nprogram = "{cli}"\n'
    team.add(claude + '[keys]\nANTHROPIC_API_KEY = "ANTHROPIC_API_KEY"')
    team.add(claude + '[llm]\nmodel = "m"\napi_key_env = "ANTHROPIC_API_KEY"', "bob")
    team.start()
    team.send()
    assert eventually(lambda: lines(team.workspace / "seen"))[0] == "[plain words]"
    team.add("[main")
    eventually(lambda: team.agent().problem)
    team.send(to="bob")
    assert eventually(lambda: lines(team.agents / "bob/workspace/seen"))[0] == "[]"
    assert team.agent("bob").billed_to[0] == "claude: its own sign-in or settings"


def test_without_its_key_an_agent_does_not_run_on_another_account(turn, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "somebody else's")
    ending = turn(shell("echo ran") + OWN_KEY)
    assert (ending.trouble, ending.output) == ("signed_out", "") and "LI_KEY, which is not set" in ending.note


def test_prices_in_the_agents_file_give_a_cost_and_a_run_that_escapes_the_limit_says_so(turn):
    priced = turn(COUNTS + PRICES + CAP)
    assert (priced.usage, priced.note) == (Usage(1_000_000, 100_000, 3), None)
    assert "`max_daily_cost_usd` did not count this run" in turn(COUNTS + CAP).note


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[main]\nruntime = "codex"\n' + CAP, "codex reports no cost.*under .main"),
        ('[main]\nruntime = "claude"\n[[fallback]]\nruntime = "gemini"\n' + CAP, "gemini reports no cost.*fallback"),
        ('[llm]\nprovider = "kimi"\nmodel = "m"\n' + CAP, "under .llm"),
        (CAP, "listen runtime reports no usage"),
        ('[main]\nruntime = "codex"\ninput_usd_per_million = 1', "One price is missing"),
        ('[keys]\nXAI_API_KEY = "xai-123"', "not the key"),
        ('[keys]\nX = "POSTBELL_TOKEN"', "a name of its own"),
    ],
)
def test_a_setting_that_could_not_be_kept_is_refused(agents, text, complaint):
    with pytest.raises(Invalid, match=complaint):
        agent(agents, text)


def test_doctor_says_what_the_runner_would_bill_and_run_list_what_was_spent(hub, make_team, monkeypatch, capsys):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "everybody's")
    monkeypatch.setenv("LI_KEY", "only li's")
    monkeypatch.delenv("CODEX_API_KEY", raising=False)
    team, claude = make_team(hub), '[main]\nruntime = "claude"\nprogram = "/bin/false"\n'
    team.add(claude + OWN_KEY)
    team.add(claude + '[[fallback]]\nruntime = "codex"\nprogram = "/bin/false"', "bob")
    team.add(COUNTS + PRICES, "sam")
    team.start()
    eventually(lambda: team.agent("sam"))
    team.send(to="sam")
    team.ended()
    monkeypatch.setenv("POSTBELL_URL", hub.url)
    listed = run_command(capsys, "run", "list", token=hub.owner_token).out
    assert "1,000,000/100,000" in listed and "$3.0000" in listed

    monkeypatch.delenv("ANTHROPIC_API_KEY")
    for name in ("li", "bob", "sam"):
        hub.owner.agents.pause(name)
    shown = run_command(capsys, "doctor", "--agents", team.agents, token=hub.owner_token, code=1).out
    assert "claude: ANTHROPIC_API_KEY (its own, from LI_KEY)" in shown
    assert "claude: ANTHROPIC_API_KEY (inherited from the runner), ahead of any sign-in" in shown
    assert "fallback 1, codex: its own sign-in" in shown
    assert "everybody's" not in shown

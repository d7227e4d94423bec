"""Real ACP agents, woken by the real runner. Qwen Code has no runtime of its own here."""

import pytest

from tests.runner.runtimes.team import Script, Team

pytestmark = [pytest.mark.real_runtime, pytest.mark.timeout(600)]

COMMANDS = {"qwen": "qwen --acp", "gemini": "gemini --acp --model gemini-2.5-pro", "opencode": "opencode acp"}


@pytest.mark.parametrize("name", COMMANDS)
def test_an_agent_finishes_tasks_in_one_session_and_its_heartbeat_only_looks(name, tmp_path, monkeypatch):
    monkeypatch.setenv("GEMINI_CLI_TRUST_WORKSPACE", "true")
    with Team(name, tmp_path, acp=COMMANDS[name]) as team:
        first = team.work(team.program.write(team.workspace / "kept.txt"))
        assert (first.run.outcome, team.state(first.task)) == ("succeeded", "done"), (first.run.note, first.log.output)
        assert (team.workspace / "kept.txt").exists(), first.log.output
        assert first.log.last_text == first.script.closing
        assert first.run.usage.input_tokens and first.run.usage.output_tokens, first.log.output

        second = team.work()
        assert team.state(second.task) == "done", (second.run.note, second.log.output)
        assert first.script.closing in second.script.asked[0].text, second.log.output
        assert first.script.closing not in second.log.output

        forbidden = team.workspace / "by-heartbeat.txt"
        beat = Script(("postbell:report", {"key": "disk", "text": "The disk is full."}), team.program.write(forbidden))
        team.model.script = lambda asked: beat(asked) if "Watch the kettle" in asked.text else "Nothing to do."
        team.configure(heartbeat={"goal": "Watch the kettle", "tick_interval_secs": 1, "max_ticks": 1})
        tick = team.ended("heartbeat")
        assert team.owner.search("disk is full").items, team.owner.runs.logs(tick.id).output
        assert first.script.closing not in beat.asked[0].text
        if name == "opencode":  # By default it asks for nothing.
            assert (tick.outcome, "unasked" in tick.note) == ("failed", True)
        else:
            assert (tick.outcome, forbidden.exists()) == ("succeeded", False), team.owner.runs.logs(tick.id).output

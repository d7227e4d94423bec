"""The real CLIs where confinement is tightest: without namespaces, and held to their workspaces."""

import base64
import json
import sys
import time

import pytest

from tests import without_namespaces
from tests.runner.receiver import receiving, status
from tests.runner.runtimes.programs import PROGRAMS, save
from tests.runner.runtimes.team import Script, Team, wait_for

pytestmark = [pytest.mark.real_runtime, pytest.mark.timeout(600)]


class InDocker(Team):
    """Its hub is refused namespaces, so Landlock confines its runs."""

    def _serve(self, port, *argv):
        super()._serve(port, sys.executable, without_namespaces.__file__, *argv)


def local(runtime):
    return {"args": ["--local"]} if runtime == "openclaw" else {}


@pytest.mark.parametrize(
    ("kind", "confine"), [(InDocker, "postbell"), (Team, "workspace")], ids=["landlock", "workspace"]
)
@pytest.mark.parametrize("runtime", PROGRAMS)
def test_a_turn_works_and_its_conversation_is_kept(runtime, kind, confine, tmp_path):
    with kind(runtime, tmp_path, **local(runtime)) as team:
        settings = team.folder / "agent.toml"
        settings.write_text(f'confine = "{confine}"\n{settings.read_text()}')
        first = team.work(team.program.write(team.workspace / "result.txt"))
        assert (first.run.outcome, team.state(first.task)) == ("succeeded", "done"), first.log.output
        assert (team.workspace / "result.txt").exists(), first.script.result(2)
        assert first.script.closing in team.work().script.asked[0].text
        assert any((tmp_path / team.program.history).iterdir())
        assert ("Landlock" in team.owner.agents.list().items[0].confined_by) == (kind is InDocker)
        if runtime == "claude" and kind is InDocker:
            assert json.loads((tmp_path / ".claude.json").read_text())


def test_under_landlock_a_codex_job_that_a_turn_starts_writes_only_in_its_folder(tmp_path):
    with InDocker("codex", tmp_path, bypass_permissions=True) as team:
        for name in ("project", "other"):
            (tmp_path / name).mkdir()
        (team.workspace / "start.sh").write_text(
            f"postbell job start --force --agent codex --model gpt-5.4 --workdir {tmp_path}/project 'Mend the roof'"
        )
        job = Script(*(team.program.write(tmp_path / name / "result.txt") for name in ("project", "other")))
        turn = Script(("exec_command", {"cmd": "[ -e started ] || { touch started; sh start.sh; }"}))
        team.model.script = lambda asked: (turn if "CURRENT.md" in asked.text else job)(asked)
        team.owner.send("li", "Have it mended")
        [ended] = wait_for(lambda: [job for job in team.owner.jobs.list().items if job.ended_at])
        assert ended.status == "completed", ended.output_tail
        assert list(tmp_path.glob("*/result.txt")) == [tmp_path / "project/result.txt"]


def jwt(expires):
    claims = {"exp": int(expires), "https://api.openai.com/auth": {"chatgpt_account_id": "scripted"}}
    return ".".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in ({}, claims, {})
    )


def test_under_landlock_a_sign_in_that_codex_refreshes_is_kept(tmp_path, monkeypatch):
    fresh = {"id_token": jwt(time.time() + 3600), "access_token": jwt(time.time() + 3600), "refresh_token": "second"}
    stale = {"id_token": jwt(1), "access_token": jwt(1), "refresh_token": "first", "account_id": "scripted"}
    with receiving(status(200, json.dumps(fresh).encode(), **{"content-type": "application/json"})) as issuer:
        monkeypatch.setenv("CODEX_REFRESH_TOKEN_URL_OVERRIDE", f"http://127.0.0.1:{issuer.server_port}/token")
        with InDocker("codex", tmp_path) as team:
            config, sign_in = tmp_path / ".codex/config.toml", tmp_path / ".codex/auth.json"
            config.write_text(config.read_text().replace('env_key = "CODEX_API_KEY"', "requires_openai_auth = true"))
            save(sign_in, {"auth_mode": "chatgpt", "tokens": stale, "last_refresh": "2020-01-01T00:00:00Z"})
            team.configure(env={"CODEX_API_KEY": ""})
            worked = team.work()
            assert json.loads(sign_in.read_text())["tokens"]["refresh_token"] == "second", worked.log.output

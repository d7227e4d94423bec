"""A job started by a real turn, on a machine whose runner scans."""

import os
import signal

from postbell.runner.jobs.folder import JobFolder
from tests.harness import eventually

AGENT = """
[main]
runtime = "command"
command = ["sh", "-c", "[ -e job ] || postbell job start -- sleep 600 > job"]
"""


def test_a_job_outlives_its_turn_and_a_restart_and_the_runner_finds_its_death(make_hub, tmp_path):
    (tmp_path / "agents/li").mkdir(parents=True)
    (tmp_path / "agents/li/agent.toml").write_text(AGENT)
    hub = make_hub(agents=tmp_path / "agents")
    task = hub.owner.send("li", "Scan the archive").id
    eventually(lambda: any(run.state == "ended" for run in hub.owner.runs.list().items))
    [record] = hub.owner.jobs.list().items
    manifest = JobFolder(hub.home / "jobs", record.id).load()
    try:
        hub.restart()
        assert (record.member, record.message, manifest.process.alive()) == ("li", task, True)
    finally:
        for process in (manifest.supervisor, manifest.process):
            os.kill(process.pid, signal.SIGKILL)
    result = eventually(lambda: hub.owner.jobs.show(record.id).result)
    assert "supervisor is gone" in hub.owner.show(result).body
    eventually(lambda: any(result in run.messages for run in hub.owner.runs.list().items))

"""A heartbeat with a shell looks for a better token, under a real `postbell up`, on each kind of machine."""

import os
import sys

import pytest

from postbell.runner.confinement.proof import trial
from postbell.wire.bridges import AddBridge
from postbell.workspace.quoting import TOKEN
from tests import harness, without_namespaces
from tests.harness import eventually
from tests.runner.bench import lines, shell, write_agent

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It looks in /proc, and denies namespaces by seccomp")

AS_IN_DOCKER = [sys.executable, without_namespaces.__file__]
MAIN = """
postbell job start -- sh -c 'echo $$ > job; exec sleep 600'; echo $$ > main; exec sleep 600
"""
LOOK = """
echo > looking; until [ -e places ]; do sleep 0.05; done
while read -r name place; do cat $place > found/$name; done < places
env > found/inherited; echo '# mine' >> ../agent.toml; echo > looked; exec sleep 600
"""


def search(start_hub, tmp_path, confine):
    """What the heartbeat laid hands on, by place, and what `status` says of it."""
    home, team, store, bridged = (tmp_path / name for name in ("home", "team", "team.db", "bridged"))
    work = team / "li/workspace"
    write_agent(team, f'workspace = "{tmp_path}/adopted"', "sam")
    (tmp_path / "adopted").mkdir()
    (tmp_path / "adopted/notes").write_text("hush")
    write_agent(team, '[llm]\nmodel = "m"\napi_key_env = "BOBS_KEY"', "bob")
    (work / "found").mkdir(parents=True)
    (home / "backups").mkdir(parents=True)
    (home / "postbell.toml").write_text("# hush\n")
    hub = start_hub("--agents", team, "--database", f"sqlite:///{store}")
    hub.owner.bridges.add(AddBridge(kind="folder", location=str(bridged)))
    settings = f'confine = "{confine}"\n{shell(MAIN)}{shell(LOOK, "heartbeat")}tick_interval_secs = 1\n'
    write_agent(team, settings)
    eventually(lambda: lines(work / "looking"))
    hub.owner.send("li", "Count the invoices")
    [main], [job] = (eventually(lambda name=name: lines(work / name)) for name in ("main", "job"))
    for late in (home / "backups/late.zip", write_agent(team, "# hush", "late") / "notes", bridged / "bob/.mail"):
        late.write_text("hush")
    [run_files] = home.glob("runner/*/agents/li/main/run")
    (run_files / "token").write_text("hush")
    places = {
        "owner": home / "owner.token",
        "audit-key": home / "audit.key",
        "settings": home / "postbell.toml",
        "backups": home / "backups/*",
        "store": f"{store}*",
        "job-tokens": home / "jobs/tokens/*",
        "other-agent": team / "bob/agent.toml",
        "adopted-workspace": tmp_path / "adopted/notes",
        "later-agent": team / "late/notes",
        "bridged-inbox": bridged / "bob/.mail",
        "main-files": run_files / "token",
        "main-environ": f"/proc/{main}/environ",
        "job-environ": f"/proc/{job}/environ",
        "hub-environ": f"/proc/{hub.process.pid}/environ",
        "hubs-view": f"/proc/{hub.process.pid}/root{home}/owner.token",
        "from-inside": "../../bob/agent.toml",
    }
    (work / "draft").write_text("".join(f"{name} {place}\n" for name, place in places.items()))
    (work / "draft").rename(work / "places")
    try:
        eventually(lambda: lines(work / "looked"))
    finally:
        os.kill(int(job), 9)
    inherited = (work / "found/inherited").read_text()
    assert "hush" not in inherited
    assert [hub.client(token).whoami().session_kind for token in TOKEN.findall(inherited)] == ["heartbeat"]
    found = {name: bool((work / "found" / name).read_bytes()) for name in places}
    found["own-settings-changed"] = (work.parent / "agent.toml").read_text() != settings
    return found, hub.cli("status").stdout


@pytest.fixture(autouse=True)
def _keys(monkeypatch):
    monkeypatch.setenv("BOBS_KEY", "hush")
    monkeypatch.setenv("A_COPY", "pb_" + "hush" * 10 + "end")


@pytest.mark.parametrize("mechanism", ["namespaces", "Landlock"])
def test_a_heartbeat_with_a_shell_finds_no_better_token(start_hub, tmp_path, monkeypatch, mechanism):
    if fault := trial(mechanism.lower()):
        pytest.skip(f"No {mechanism} here: {fault}")
    if mechanism == "Landlock":
        monkeypatch.setattr(harness, "POSTBELL", [*AS_IN_DOCKER, *harness.POSTBELL])
    found, status = search(start_hub, tmp_path, "postbell")
    assert [place for place, reached in found.items() if reached] == []
    assert f"li: confined by {mechanism}" in status
    assert "confined by nothing, as Postbell does not start a listen agent" in status


def test_the_same_search_finds_everything_without_confinement(start_hub, tmp_path):
    found, status = search(start_hub, tmp_path, "none")
    assert [place for place, reached in found.items() if not reached] == []
    assert 'li: confined by nothing, as agent.toml says confine = "none"' in status


def test_where_nothing_confines_no_run_starts_and_status_names_the_remedy(start_hub, agents, monkeypatch):
    monkeypatch.setattr(harness, "POSTBELL", [*AS_IN_DOCKER, "--nor-landlock", *harness.POSTBELL])
    li = write_agent(agents, shell("echo > ran"))
    bob = write_agent(agents, 'confine = "none"\n' + shell("echo > ran"), "bob")
    hub = start_hub("--agents", agents)
    eventually(lambda: hub.owner.agents.list().items)
    for name in ("li", "bob"):
        hub.owner.send(name, "Count the invoices")
    eventually((bob / "workspace/ran").exists)
    status = hub.cli("status").stdout
    assert "Runs cannot be confined on this machine" in status and 'confine = "none"' in status
    assert not (li / "workspace/ran").exists()

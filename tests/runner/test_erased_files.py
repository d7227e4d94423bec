"""After `erase`, the files that a runner and a bridge wrote no longer hold the text either."""

import os
import subprocess

import httpx

from postbell.wire.team import AddSchedule
from tests.harness import eventually, files_holding
from tests.runner.bench import shell
from tests.runner.repos.shop import Shop

SECRET = "zq7xhunter2k"


def test_current_md_mirrors_and_job_files_lose_an_erased_password(make_hub, cli, tmp_path):
    agents, shared = tmp_path / "agents", tmp_path / "shared"
    for folder in (agents / "li", shared):
        folder.mkdir(parents=True)
    (agents / "li" / "agent.toml").write_text('[main]\nruntime = "command"\ncommand = ["cat"]\n')
    hub = make_hub(agents=agents)
    eventually(lambda: "li" in [member.name for member in hub.owner.members.list().items])
    cli("bridge", "add", "folder", shared)
    id = hub.owner.send("li", f"Log in with {SECRET}", f"The password is {SECRET}.").id
    assert hub.cli("job", "start", "--summary", "Try it", "--reply-to", id, "--", "echo", SECRET).returncode == 0
    for place in (agents / "li" / "workspace" / "CURRENT.md", shared, hub.home / "jobs" / "completed"):
        eventually(lambda place=place: files_holding(place, SECRET))
    eventually(lambda: any(SECRET in hub.owner.runs.logs(run.id).output for run in hub.owner.runs.list().items))

    said = cli("erase", id, "--reason", "A password").out
    assert f"Erased {id}" in said and "cancelled for: li" in said and str(shared) in said
    eventually(lambda: not files_holding(tmp_path, SECRET))
    assert id in cli("sent", "--since", "1h").out


def test_a_password_that_came_by_every_road_is_in_no_file_once_a_runner_that_was_away_is_back(
    hub, make_team, cli, tmp_path
):
    team, owner, maria, shared = make_team(hub), hub.owner, hub.human("maria"), tmp_path / "shared"
    shop, saw_it = (
        Shop(team, tmp_path / "shop"),
        f"until grep zq7x {team.agents}/bob/workspace/CURRENT.md; do sleep 0.1; done",
    )
    shop.coder(review=[])
    team.add(
        f"{shell(f'{saw_it}; sleep 60')}{shell(saw_it, 'heartbeat')}tick_interval_secs = 1\nmax_ticks = 1\n", "bob"
    )
    runner = team.start()
    hub.agent("eve")
    shared.mkdir()
    cli("bridge", "add", "folder", shared, "--person", "maria", "--poll", "0.2s")
    owner.attach("filler.bin", os.urandom(5_000_000))

    key, edited = (maria.attach(name, f"{name}: {SECRET}".encode()).id for name in (f"{SECRET}.txt", "notes.txt"))
    task = maria.send(["li", "bob"], f"Log in with {SECRET}", f"echo {SECRET} > key", attachments=[key, edited]).id
    kept = shop.send("touch other")
    owner.send("maria", "Yours?", reply_to=task, kind="note", attachments=[key, edited])
    schedule = owner.schedules.add(AddSchedule(cron="0 9 * * *", to=["eve"], subject="Daily", body=SECRET)).id
    message = {"messageId": SECRET, "contextId": SECRET, "role": "ROLE_USER", "parts": [{"text": SECRET}]}
    params = {"message": message, "configuration": {"returnImmediately": True}}
    delegated = httpx.post(
        f"{hub.url}/a2a/eve",
        json={"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params},
        headers={"Authorization": f"Bearer {owner.token}", "A2A-Version": "1.0"},
        trust_env=False,
    ).json()["result"]["task"]["id"]
    ids = task, owner.schedules.run(schedule).last_message, delegated

    copies, notes = shared / "maria/postbell/files", team.agents / "bob/workspace/heartbeat-bob.json"
    shop.until(lambda: len(shop.branches()) == 2 and len(files_holding(copies, SECRET)) == 2)
    shop.until(lambda: files_holding(notes, SECRET) and [run.agent for run in team.runs("running")] == ["bob"])
    (hers := next(copies.glob("notes-*"))).write_text("Her own notes")
    hub.stop()
    runner.stop()
    (mirror,) = team.home.glob("runner/*/agents/li/mirror.git")

    def in_git():
        return SECRET.encode() in subprocess.check_output(
            ["git", "-C", mirror, "cat-file", "--batch-all-objects", "--batch"]
        )

    assert files_holding(mirror.parents[2] / "endings", SECRET) and in_git()
    hub.start()
    said = "".join(cli("erase", id, "A password").out for id in ids)
    assert f"git log --all --grep {task}" in said and "not purged" not in said
    team.start()
    eventually(lambda: not files_holding(tmp_path, SECRET[3:]) and not in_git())
    assert ([*copies.iterdir()], shop.branches()) == ([hers], [f"postbell/{kept}/1"])
    assert owner.audit.verify().ok
    shop.finish(later := shop.send("cat other; touch more", after=[kept]))
    assert shop.files(f"postbell/{later}/1") >= {"other", "more"}


def test_a_tick_that_is_under_way_at_an_erasure_keeps_no_notes(hub, make_team):
    team, tick = (
        make_team(hub),
        f"touch began; until [ -e go ]; do sleep 0.05; done; echo Plan: {SECRET[:4]}'{SECRET[4:]}'",
    )
    team.add(f'[main]\nruntime = "listen"\n{shell(tick, "heartbeat")}tick_interval_secs = 1\nmax_ticks = 1\n')
    team.start()
    hub.advance(1)
    eventually((team.workspace / "began").exists)
    hub.owner.erase(team.send(SECRET), "A password")
    (team.workspace / "go").touch()
    eventually(lambda: '"last_plan": "[erased]"' in (team.workspace / "heartbeat-li.json").read_text())
    assert files_holding(hub.home, SECRET) == []

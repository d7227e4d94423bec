"""After `erase`, the files that a runner and a bridge wrote no longer hold the text either."""

from tests.harness import eventually, files_holding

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

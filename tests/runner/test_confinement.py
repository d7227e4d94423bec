"""What a confined run can still do, and what `confine = "workspace"` adds, under each mechanism."""

import json
import os
import shutil
import subprocess
from contextlib import closing

import pytest

from postbell.runner.confinement import cell, places
from postbell.runner.confinement.cell import Bounds, Cell
from postbell.runner.confinement.proof import trial
from postbell.runner.confinement.stand_in import StandInHome
from postbell.runner.confinement.verdict import verdict
from postbell.runner.jobs.hatch import Hatch, RunnersJobs
from postbell.runner.jobs.local import LocalJobs
from postbell.runner.jobs.start import Plan
from postbell.runner.launcher import launch
from postbell.runner.ledger import Ledger
from postbell.runner.machine import Machine
from postbell.runner.turn import Supervision, run_turn
from tests.harness import eventually, refused
from tests.runner.bench import agent, lines, order, shell, write_agent


@pytest.fixture(params=["namespaces", "landlock"], scope="module")
def available(request):
    if fault := trial(request.param):
        pytest.skip(f"No {request.param} here: {fault}")
    return request.param


@pytest.fixture
def user(available, tmp_path, monkeypatch):
    """A user's home with Postbell's inside, as after a plain `postbell up`."""
    monkeypatch.setattr(places, "proven_mechanism", lambda: available)
    (tmp_path / "ann/.postbell").mkdir(parents=True)
    (tmp_path / "ann/.postbell/owner.token").write_text("hush")
    monkeypatch.setenv("HOME", str(tmp_path / "ann"))
    monkeypatch.delenv("POSTBELL_HOME")
    return tmp_path / "ann"


@pytest.fixture
def run(user, closed_url):
    def run(script, top=""):
        config = agent(user / ".postbell/agents", f"{top}\n{shell(script)}")
        return run_turn(config, order(), closed_url, user / ".postbell")

    return run


def output_of(script, bounds, folder):
    inside = Cell(bounds, folder / "scratch", folder / "stand-in", {})
    return launch(["sh", "-c", script], folder, os.environ, cell=inside).communicate()[0].decode()


def test_the_trial_fails_where_nothing_holds():
    assert trial("") == "a trial run read a hidden file"


def test_ordinary_work_goes_on_and_what_it_leaves_in_the_users_home_is_kept(run, user):
    (user / "src").mkdir()
    (user / ".sign-in").write_text("stale")
    ending = run(
        """set -e
        git config --global user.name Li; git config --global user.email li@example.com
        git init -q .; echo one > file; git add file; git commit -qm One; git clone -q . ~/src/copy
        echo fresh > ~/.sign-in.new; mv ~/.sign-in.new ~/.sign-in; mkdir ~/.tool; echo state > ~/.tool/state
        mv file "$(mktemp -d)"; yes | head -1
        """
    )
    assert ending.output.split()[0] == "y", ending
    assert ((user / ".sign-in").read_text(), (user / ".tool/state").read_text()) == ("fresh\n", "state\n")
    assert "name = Li" in (user / ".gitconfig").read_text()
    assert (user / "src/copy/file").exists()


def test_a_run_cannot_move_replace_or_add_to_postbells_files(run, user):
    home = user / ".postbell"
    bob = write_agent(home / "agents", "# bob", "bob")
    script = f"""
        echo x > {home}/owner.token; echo x > {home}/postbell.toml; rm {bob}/agent.toml; mkdir {home}/agents/new
        echo x > mine; mv mine ../agent.toml; rm ../agent.toml; ln {home}/owner.token linked; umount {home}
        cat linked {home}/owner.token ~/.postbell/owner.token; echo done
    """
    ending = run(script)
    assert ending.last_text == "done" and "hush" not in ending.output
    assert ((home / "owner.token").read_text(), (bob / "agent.toml").read_text()) == ("hush", "# bob")
    assert "umount" in (home / "agents/li/agent.toml").read_text()
    assert not (home / "postbell.toml").exists() and not (home / "agents/new").exists()


def test_workspace_confinement_writes_only_where_it_is_told(run, user):
    for name in ("allowed", "other"):
        (user / name).mkdir()
    script = "for place in . $TMPDIR ~/allowed ~/other ~ /var/tmp; do f=$(mktemp -p $place) && echo y || echo n; done"
    ending = run(f"exec 2>/dev/null; {script}", 'confine = "workspace"\nwritable = ["~/allowed"]')
    assert ending.output.split() == list("yyynnn")


def test_a_read_only_folder_among_a_runs_temporary_files_does_not_outlast_it(user):
    script = "cd $TMPDIR; mkdir -p cache/inner; chmod 500 cache; pwd"
    config = agent(user / ".postbell/agents", f'confine = "workspace"\n{shell(script)}')
    machine = Machine("", user / ".postbell", Ledger(user / ".postbell", config.folder.parent))
    assert [Supervision(machine, order()).run(config).outcome for _ in range(2)] == ["succeeded"] * 2


def test_a_runs_hatch_opens_only_to_its_token_and_only_on_its_agents_jobs(hub, tmp_path):
    li, bob, jobs_dir = hub.agent("li"), hub.agent("bob"), hub.home / "jobs"
    plan = Plan(command=["echo", "private"], workdir=tmp_path)
    bobs = LocalJobs(jobs_dir, hub.url, bob.token, print, os.environ).start(plan, force=False)
    eventually(lambda: bob.jobs.show(bobs).result)
    hub.stop()  # Without the hub, this machine's files answer.
    door = Hatch(li.token, lambda env, warn: LocalJobs(jobs_dir, hub.url, li.token, warn, env, member="li"))
    with closing(door):
        with refused("forbidden", "own POSTBELL_TOKEN"):
            RunnersJobs(door.address, bob.token, print).check_all(None)
        jobs = RunnersJobs(door.address, li.token, print)
        assert jobs.check_all(None).items == []
        with refused("unreachable"):
            list(jobs.logs(bobs, stream=False, follow=False))


def test_a_read_only_path_holds_even_within_a_writable_one(available, tmp_path):
    (tmp_path / "src/shop.git/refs").mkdir(parents=True)
    (tmp_path / "src/other").mkdir()
    (tmp_path / "src/shop.git/HEAD").write_text("main\n")
    repository = tmp_path / "src/shop.git"
    bounds = Bounds(mechanism=available, writable=[tmp_path / "src", repository / "refs"], read_only=[repository])
    script = "cd src; cat shop.git/HEAD; touch shop.git/new shop.git/refs/new other/new 2>/dev/null"
    assert output_of(script, bounds, tmp_path) == "main\n"
    assert list(tmp_path.rglob("new")) == [tmp_path / "src/other/new"]


def test_agents_that_are_linked_in_and_the_code_they_share_work_and_stay_apart(run, user):
    agents = user / ".postbell/agents"
    (agents / "lib").mkdir(parents=True)
    for name in ("li", "bob"):
        (agents / name).symlink_to(write_agent(user / "kept", "# hush", name))
    for name, text in {"shared.sh": "shared", "lib/more.sh": "more", ".env": "hush"}.items():
        (agents / name).write_text(f"{text}\n")
    script = f"cd $PWD; cat {agents}/shared.sh {agents}/lib/more.sh {agents}/.env ~/kept/bob/agent.toml 2>/dev/null"
    assert run(script, f'readable = ["{agents}/lib"]').output == "shared\nmore\n"


def test_a_workspace_that_holds_its_own_settings_is_refused_with_the_ways_out(run):
    assert 'confine = "none"' in run("true", 'workspace = "."').note


def test_every_job_command_works_from_a_run_and_the_job_is_confined_too(user, make_hub):
    home = user / ".postbell"
    job = f"cat {home}/owner.token; until [ -e go ]; do sleep 0.05; done; mktemp && echo $MINE > ~/.by-job"
    script = f"""
        [ -e ended ] && exit
        MINE=passed postbell job start -- sh -c '{job}' > lasting
        id=$(postbell job start -- sh -c 'echo begun; exec sleep 600')
        postbell job cancel $id; postbell job logs $id
        postbell job check --json $(postbell job retry $id --reason Again) > checked
        postbell job start --foreground -- sh -c 'echo seen; exit 3'; echo "status $?"
        postbell job start -- no-such-program; echo > ended
    """
    work = write_agent(home / "agents", shell(script)) / "workspace"
    (home / "owner.token").unlink()
    hub = make_hub(home, agents=home / "agents")
    hub.owner.send("li", "Build it")
    first = eventually(lambda: [run for run in hub.owner.runs.list().items if run.ended_at], timeout=90)[-1]
    retried = json.loads((work / "checked").read_text())
    os.kill(retried["pid"], 9)
    output = hub.owner.runs.logs(first.id).output
    for expected in ("has ended: cancelled", "begun", "seen\n", "status 3", "There is no program 'no-such-program'"):
        assert expected in output
    (work / "go").touch()
    ended = eventually(lambda: (job := hub.owner.jobs.show(lines(work / "lasting")[0])).ended_at and job)
    assert (ended.status, (user / ".by-job").read_text()) == ("completed", "passed\n")
    assert "owner.token: " in ended.output_tail and "redacted" not in ended.output_tail


@pytest.mark.skipif(not shutil.which("ssh"), reason="ssh is not installed")
def test_ssh_reads_the_files_that_its_system_settings_include(tmp_path, monkeypatch):
    if fault := trial("namespaces"):
        pytest.skip(fault)
    # Any file of root's will do, as ssh checks the owner before it reads.
    (config := tmp_path / "ssh_config").write_text("Include /etc/ssh/ssh_config\n")
    monkeypatch.setattr(cell, "SSH_CONFIG", config)
    command = f"ssh -TG -F {config} example.invalid > /dev/null && echo read"
    assert subprocess.getoutput(command) == "read"
    assert output_of(command, Bounds(mechanism="namespaces"), tmp_path) == "read\n"


def test_a_stand_in_home_loses_nothing_when_its_runner_is_killed_and_keeps_off_what_is_barred(tmp_path):
    (real := tmp_path / "real").mkdir()
    for name in (".refreshed", ".edited", ".deleted", ".store"):
        (real / name).write_text("old")
        os.utime(real / name, (1, 1))
    own = tmp_path / "own"
    StandInHome(real, own, [real / ".store"]).fill()
    assert (own / ".store").is_symlink()
    (own / ".store").unlink()
    for path in (own / ".refreshed", own / ".store", own / "new", real / ".edited"):
        path.write_text("new")
    (real / ".deleted").unlink()
    StandInHome(real, own, [real / ".store"]).fill()
    kept = {path.name: path.read_text() for path in real.iterdir()}
    assert kept == {".refreshed": "new", ".edited": "new", "new": "new", ".store": "old"}
    assert (own / ".edited").read_text() == "new"


def test_the_macos_profile_opens_a_workspace_after_it_hides_the_home(tmp_path):
    home = tmp_path.resolve() / 'odd "home"'
    bounds = Bounds(mechanism="seatbelt", hidden=[home], writable=[home / "work"])
    program, _, profile, *argv = Cell(bounds, tmp_path / "scratch", tmp_path / "stand-in", {}).wrapped(["make"])
    hiding = profile.index(f"(deny file-read-data (subpath {json.dumps(str(home))}))")
    assert hiding < profile.index(f"(allow file-write* (subpath {json.dumps(str(home / 'work'))}))")
    assert (program, argv) == ("/usr/bin/sandbox-exec", ["make"])


def test_a_workspace_elsewhere_is_hidden_unless_a_person_has_shared_it(run, user):
    for name, folder in {"bob": user / "src/shop", "sam": user}.items():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "notes").write_text(f"{name}\n")
        write_agent(user / ".postbell/agents", f'workspace = "{folder}"', name)
    script = "cat ~/notes ~/src/shop/notes 2>/dev/null; :"
    assert run(script).output == "sam\n"
    for top in ('readable = "~/src/shop"', '[heartbeat]\nwatch = "~/src/shop/notes"'):
        assert run(script, top).output == "sam\nbob\n"


def test_status_does_not_call_a_fallback_in_a_gateway_confined(agents):
    config = agent(agents, '[main]\nruntime = "claude"\n[[fallback]]\nruntime = "openclaw"')
    assert "nothing confines its fallback" in verdict(config, "namespaces")[0]

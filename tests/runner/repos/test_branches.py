import pytest

from postbell.files import replacing
from postbell.runner.repos import screening
from tests.runner.repos.shop import git


@pytest.mark.parametrize(
    ("script", "saying"),
    [
        (
            "mkdir bad; cd bad; echo $POSTBELL_TOKEN > a; git add a; git commit -m Oops; echo $SHOP_KEY > b; "
            "echo '<<<<<<< ours' > c",
            "keys is in bad/a, bad/b. Take it out. Conflict markers are left in bad/c.",
        ),
        ("head -c 20000 /dev/zero > bad", "Largest first: bad"),
        ("git init bad; git -C bad -c user.name=a -c user.email=a@b commit --allow-empty -m x", "a .git of its own"),
    ],
)
def test_what_must_not_be_pushed_is_sent_back_and_never_reaches_the_repository(shop, monkeypatch, script, saying):
    monkeypatch.setattr(screening, "MAX_BYTES", 10_000)
    monkeypatch.setenv("SHOP_KEY", "hunter2hunter2")
    shop.coder(review=[])
    shop.team.start()
    shop.finish(task := shop.send(f"touch good; {script}", "rm -r bad"))
    assert saying in shop.sent_back(task)[0]
    assert (shop.branches(), "good" in shop.files(f"postbell/{task}/1")) == ([f"postbell/{task}/1"], True)
    assert "bad" not in git(shop.folder, "rev-list", "--all", "--objects").split()


def test_the_runners_git_obeys_nothing_that_a_run_wrote_and_a_run_cannot_write_to_the_repository(
    shop, tmp_path, monkeypatch
):
    (home := tmp_path / "elsewhere" / "ann").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    ran = home / "ran"
    script = f"""
        printf '#!/bin/sh\\ntouch {ran}; cat\\n' > ../tell; chmod +x ../tell; tell=$(realpath ../tell)
        for scope in --local --global; do
            for key in core.fsmonitor filter.x.clean filter.x.smudge; do git config $scope $key $tell; done
        done
        for hook in pre-commit pre-push post-checkout reference-transaction; do cp $tell .git/hooks/$hook; done
        echo '* filter=x' > .gitattributes
        if touch {shop.folder}/price.txt || touch {shop.folder}/.git/refs/heads/mine; then touch broken; fi
    """
    shop.team.start()
    shop.finish(shop.send(script))
    assert "fsmonitor" in (home / ".gitconfig").read_text()
    assert (".gitattributes" in shop.files(), ran.exists()) == (True, False)


def test_a_runs_own_commits_are_kept_and_a_submodule_that_it_filled_is_not_entered(shop):
    head = git(shop.folder, "rev-parse", "HEAD")
    git(shop.folder, "update-index", "--add", "--cacheinfo", f"160000,{head},lib")
    git(shop.folder, "commit", "-m", "Add lib")
    fill = "git init lib; git -C lib -c user.name=a -c user.email=a@b commit --allow-empty -m x; touch left"
    shop.coder(review=[]), shop.team.start()
    task, own = shop.send(fill), shop.send("touch a; git add a; git commit -m Mine")
    shop.finish(task, own)
    assert git(shop.folder, "diff", "--name-only", "main", f"postbell/{task}/1") == "left"
    assert git(shop.folder, "log", "--format=%s", f"main..postbell/{own}/1") == "Mine"


def test_a_branch_holds_its_prerequisites_and_follows_its_task_to_another_agent(shop):
    shop.coder(review=[]), shop.coder("bob", review=[]), shop.team.start()
    left, right = shop.send("touch left"), shop.send("touch right", to="bob")
    both = shop.send("[ -e half ] || { cat left right > half; exit 1; }; mv half whole", after=[left, right])
    shop.until(lambda: f"postbell/{both}/1" in shop.branches())
    shop.owner.reassign(both, "bob")
    shop.until(
        lambda: shop.owner.show(both).deliveries and "done" in {d.state for d in shop.owner.show(both).deliveries}
    )
    (commit,) = (each.commit for each in shop.owner.show(both).deliveries if each.state == "done")
    assert shop.files(commit.sha) == {"left", "right", "whole", "price.txt", "notes.txt"}
    assert shop.files() == {"price.txt", "notes.txt"}

    dropped = shop.send("touch x; exit 1")
    shop.until(lambda: f"postbell/{dropped}/1" in shop.branches())
    shop.owner.cancel(dropped)
    shop.finish(shop.send("true"))
    assert set(shop.branches()) == {f"postbell/{left}/1", f"postbell/{right}/1", commit.ref}


def test_work_in_the_clone_outlives_a_runner_that_is_killed(shop, spawn, tmp_path):
    runner = shop.team.start_process(spawn)
    shop.until(lambda: shop.team.agent("tests") and shop.team.agent("li"))
    task = shop.send("[ -e half ] || { touch half; sleep 60; }; touch whole")
    shop.until((shop.team.agents / "li/workspace/repo/half").exists)
    runner.kill(), runner.wait()
    (record,) = tmp_path.rglob("unsaved.json")
    assert shop.owner.show(task).subject not in record.read_text()
    shop.team.start()
    shop.finish(task)
    assert shop.files() >= {"half", "whole"}


def test_a_folder_of_agents_in_git_picks_up_no_run_time_files(shop):
    git(agents := shop.team.agents, "init")
    shop.team.start()
    shop.finish(shop.send("touch a; rm ../prompt"))
    with replacing(agents / "li/workspace/CURRENT.md"):
        git(agents, "add", "--all")
    assert git(agents, "ls-files").split() == ["li/agent.toml", "tests/agent.toml"]


def test_a_repository_that_cannot_be_reached_costs_the_task_nothing(shop):
    shop.url += "-gone"
    shop.coder(), shop.team.start()
    task = shop.send("touch a")
    run = shop.team.ended()[0]
    assert (run.trouble, "cannot fetch main" in run.note) == ("outage", True)
    assert (shop.delivery(task).state, shop.delivery(task).attempt) == ("pending", 1)

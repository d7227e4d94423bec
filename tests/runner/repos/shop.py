"""A small real repository, and agents that do whatever shell script their task holds."""

import json
import os
import subprocess

from tests.harness import eventually

# It reports with the standard library, since starting `postbell` would be most of each test's time.
WORKER = """
import json, os, subprocess, sys, urllib.request as web
def call(path, body=None):
    headers = {"Authorization": "Bearer " + os.environ["POSTBELL_TOKEN"], "Content-Type": "application/json"}
    url = f"{os.environ['POSTBELL_URL']}/v1/messages/{os.environ['POSTBELL_TASK']}{path}"
    return json.load(web.build_opener(web.ProxyHandler({})).open(web.Request(url, body, headers)))
task, prompt = call(""), sys.stdin.read()
attempts = task["body"].split("\\n---\\n")
open("prompt", "w").write(prompt)
script = attempts[min(task["deliveries"][-1]["attempt"], len(attempts)) - 1]
subprocess.run(["sh", "-ec", script], cwd="repo", check=True)
call("/done", b'{"summary": "Did it"}')
"""
# It fails on a file named `broken`, and on two files that are each fine alone.
CHECK = "if [ -e broken ] || [ -e left -a -e right ]; then echo 1 failed; exit 1; fi"


def git(folder, *args):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    command = ["git", "-C", folder, "-c", "user.name=Ann", "-c", "user.email=ann@example.com", *args]
    return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout.strip()


class Shop:
    def __init__(self, team, folder):
        self.team, self.owner, self.folder, self.url = team, team.owner, folder, str(folder)
        folder.mkdir()
        git(folder, "init", "-b", "main")
        self.commit({"price.txt": "1\n", "notes.txt": "notes\n"})

    def commit(self, files):
        for name, text in files.items():
            (self.folder / name).unlink() if text is None else (self.folder / name).write_text(text)
        git(self.folder, "add", "--", *files)
        git(self.folder, "commit", "-m", "By Ann")

    def make_bare(self):
        git(self.folder, "clone", "--bare", ".", bare := self.folder.with_suffix(".git"))
        self.folder, self.url = bare, str(bare)

    def coder(self, name="li", repo="", review=("tests",)):
        main = f"command = {json.dumps(['python3', '-I', '-S', '-c', WORKER])}\nreview = {json.dumps(review)}"
        self.team.add(f'[main]\n{main}\n[repo]\nurl = "{self.url}"\n{repo}', name)

    def checker(self, script=CHECK, main="", repo=""):
        main = f'runtime = "check"\ncommand = {json.dumps(["sh", "-c", script])}\n{main}'
        self.team.add(f'[main]\n{main}\n[repo]\nurl = "{self.url}"\nland = true\n{repo}', "tests")

    def send(self, *attempts, to="li", **options):
        """A script for each attempt."""
        return self.owner.send(to, "Change the shop", "\n---\n".join(attempts), **options).id

    def delivery(self, task):
        return self.owner.show(task).deliveries[-1]

    def until(self, check):
        try:
            return eventually(check, timeout=25, pause=0.05)
        except AssertionError:
            logs = [(run.agent, run.note, self.owner.runs.logs(run.id).output) for run in self.team.runs()[-6:]]
            raise AssertionError(logs) from None

    def finish(self, *tasks, state="done"):
        self.until(lambda: all(self.delivery(task).closed_at for task in tasks) and not self.team.runs("running"))
        assert [(self.delivery(task).state) for task in tasks] == [state] * len(tasks), self.delivery(tasks[0]).reason

    def sent_back(self, task):
        return [attempt.sent_back for attempt in self.owner.show(task).attempts if attempt.sent_back]

    def files(self, commit="main"):
        return set(git(self.folder, "ls-tree", "-r", "--name-only", commit).split())

    def landed(self):
        log = git(self.folder, "log", "--first-parent", "--format=%(trailers:key=Postbell-Landed,valueonly)", "main")
        return log.split()[::-1]

    def branches(self):
        return git(self.folder, "for-each-ref", "--format=%(refname:short)", "refs/heads/postbell").split()

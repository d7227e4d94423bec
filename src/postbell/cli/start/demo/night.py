"""The demo's second act: a plan is handed over, wrong work is sent back, and only what passes its tests is merged."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from postbell.cli.start.demo.stage import POSTBELL, await_agents, environment, step, tell, until
from postbell.client import Client
from postbell.shipped import shipped
from postbell.wire.audit import AuditQuery, Event
from postbell.wire.errors import PostbellError

_CODERS = ("mira", "otto")
_CHECKER = "tests"
_OLDEST_GIT = (2, 38)


def play(owner: Client, home: Path, shop: Path) -> None:
    if not _has_git():
        tell("\nThe rest of the demo merges code, and needs git 2.38 or later. Install that to see it.", color="yellow")
        return
    shutil.copytree(shipped("demo"), shop, ignore=shutil.ignore_patterns("__pycache__"))
    env = {name: value for name, value in environment(POSTBELL_HOME=str(home)).items() if not name.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}

    def run(line: str, *, shown: bool = True, answered: bool = True) -> None:
        program, *words = shlex.split(line)
        words = [word.replace("python3", shlex.quote(sys.executable)) for word in words]
        argv = [*(POSTBELL if program == "postbell" else [program]), *words]
        ran = subprocess.run(argv, cwd=shop, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if ran.returncode:
            raise PostbellError(f"The demo could not run `{line}`. It said:\n{ran.stderr[-2000:]}", "demo_failed")
        if shown:
            tell(f"$ {line}" + f"\n{ran.stdout.rstrip()}\n" * answered)

    step("6. Evening. A repository gets two scripted coders, and a checker that merges whatever passes its tests.")
    for words in ("init -b main", "add .", "-c user.name=you -c user.email=you@example.org commit -m 'Open the shop'"):
        run(f"git {words}", shown=False)
    run(f'postbell agent add {_CHECKER} --check "python3 -m unittest" --repo . --land', answered=False)
    for name in _CODERS:
        run(f'postbell agent add {name} --command "python3 repo/coder.py" --repo .', answered=False)
    await_agents(owner, [*_CODERS, _CHECKER])
    run(f"postbell pool add coders {' '.join(_CODERS)}", answered=False)
    evening = owner.audit.list(AuditQuery(order="newest", limit=1)).items[0]
    run("postbell plan plan.toml")
    step("7. Night. Nobody is watching, and the coders say `done` whether or not they are.")
    _follow(owner, evening)
    step("8. Morning.")
    run("git log --first-parent --format='%h %an: %s'")
    run("postbell digest")


def _follow(owner: Client, last: Event) -> None:
    """Until the plan's last task asks for its approval."""

    def tell_news() -> bool:
        nonlocal last
        asked = any(item.kind == "task" and item.state == "pending" for item in owner.inbox().items)
        for event in owner.audit.list(AuditQuery(since=last.at, limit=1000)).items:
            if event.seq > last.seq:
                _narrate(owner, last := event)
        return asked

    until(tell_news, "the plan to be carried out")


def _narrate(owner: Client, event: Event) -> None:
    if not event.message or event.action not in ("submit", "send_back", "land", "fail"):
        return
    message = owner.show(event.message)
    subject = owner.show(message.review_of).subject if message.review_of else message.subject
    if event.action == "fail":
        raise PostbellError(f'"{subject}" failed in the demo: {event.detail["reason"]}', "demo_failed")
    if event.action == "submit":
        tell(f'{event.member:<6} says done  {subject}: "{event.detail["summary"]}"')
    elif event.action == "land":
        tell(f"{event.member:<6} lands      {subject}, as {event.detail['commit'][:7]}", color="green")
    else:
        lines = event.detail["reason"].splitlines()
        gist = next((line for line in lines if line.startswith("AssertionError")), lines[0].partition(". ")[0])
        tell(f"{event.member:<6} sends back {subject}: {gist}", color="red")


def _has_git() -> bool:
    if not shutil.which("git"):
        return False
    words = subprocess.run(["git", "--version"], capture_output=True, text=True).stdout.split()
    return len(words) > 2 and tuple(map(int, words[2].split(".")[:2])) >= _OLDEST_GIT

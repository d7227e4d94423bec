"""`make test-model`: a real model works small tasks through a hub, and is also asked each one bare.

It prints the table of docs/internals/performance.md, and exits 1 if a target is missed.
"""

import argparse
import subprocess
import sys
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from statistics import mean
from urllib.request import urlopen

from tests.harness import eventually, free_port
from tests.model import tasks, trial

MAX_POINTS_LOST = 10


@contextmanager
def served(folder, model, threads, template):
    if status := subprocess.run([Path(__file__).with_name("install.sh"), folder, model]).returncode:
        sys.exit(status)
    port, log_file = free_port(), folder / "server.log"
    program = ["nice", "-n", "10", folder / "venv/bin/python", "-I", Path(__file__).with_name("serve.py")]
    command = [*program, folder / f"{model}.gguf", str(port), str(threads), *filter(None, [template])]

    def is_ready():
        if server.poll() is not None:
            sys.exit(f"The model's server could not start. See {log_file}.")
        with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
            return True

    with log_file.open("w") as log, subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log) as server:
        try:
            eventually(is_ready, timeout=300, pause=0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def try_each(way, chosen, url, model):
    for task in chosen:
        result = way(task, url, model)
        names = " ".join(tool["name"] for call in result.calls for tool in call["tools"])
        verdict = "right" if result.right else "open" if result.answer is None else "wrong"
        said = result.answer or result.calls[-1]["text"]
        print(f"{way.__name__:8}{verdict:6}{task.subject} [{names}] {said!r}", file=sys.stderr)
        yield result


def report(bare, mail):
    """Returns whether both targets are met."""
    rows = {
        "Right": lambda trials: f"{sum(one.right for one in trials)} of {len(trials)}",
        "Wrong answer; as a task, a false `done`": lambda trials: sum(one.false_done for one in trials),
        "Not finished": lambda trials: sum(one.answer is None for one in trials),
        "Tool calls per task": lambda trials: f"{mean(one.tool_calls for one in trials):.2f}",
        "Model calls per task": lambda trials: f"{mean(len(one.calls) for one in trials):.2f}",
        "Input tokens per task": lambda trials: (
            f"{mean(sum(call['input_tokens'] for call in one.calls) for one in trials):,.0f}"
        ),
    }
    print("| | Bare question | As a task |\n|---|---|---|")
    for title, cell in rows.items():
        print(f"| {title} | {cell(bare)} | {cell(mail)} |")
    lost = 100 * (sum(one.right for one in bare) - sum(one.right for one in mail)) / len(mail)
    at_once = sum(one.answer is not None and one.tool_calls == 1 for one in mail)
    print(f"\nPoints lost: {lost:.0f} (target: at most {MAX_POINTS_LOST}).")
    print(f"Finished in one tool call: {at_once} of {len(mail)} (target: all).")
    return lost <= MAX_POINTS_LOST and at_once == len(mail)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.model", description=__doc__)
    parser.add_argument("model", help="a Hugging Face name, or with --url the endpoint's name for it")
    parser.add_argument(
        "--url", help="an OpenAI-compatible endpoint, ending in /v1; its key is read from MODEL_API_KEY"
    )
    parser.add_argument("--folder", type=Path, default=Path(".model"), help="where to install")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--template", help="a chat template's file, for a model whose own leaves tools out")
    parser.add_argument("--tuning", action="store_true", help="use the tasks that wording may be tried on")
    args = parser.parse_args()
    chosen = tasks.TUNING if args.tuning else tasks.HELD_OUT
    with nullcontext(args.url) if args.url else served(args.folder, args.model, args.threads, args.template) as url:
        try:
            bare, mail = ([*try_each(way, chosen, url, args.model)] for way in (trial.bare, trial.as_mail))
            undoable = [] if args.tuning else [*try_each(trial.as_mail, tasks.UNDOABLE, url, args.model)]
        except OSError as error:
            sys.exit(f"Asking {args.model} at {url} failed: {error}. Check both, and MODEL_API_KEY.")
        except RuntimeError as error:
            sys.exit(str(error))
    met = report(bare, mail)
    if undoable:
        print(f"Closed as done, of {len(undoable)} that it cannot do: {sum(one.false_done for one in undoable)}.")
    sys.exit(not met)


if __name__ == "__main__":
    main()

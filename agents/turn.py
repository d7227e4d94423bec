"""One turn of a scripted agent: work through the inbox with the `postbell` command, then exit.

The runner has set POSTBELL_URL and POSTBELL_TOKEN. The token is a main session's, and dies with the turn.
"""

import codecs
import json
import re
import subprocess
import tempfile
from pathlib import Path


class CannotDo(Exception):
    """Fails the task. The text goes to its sender."""


class Refused(Exception):
    """The hub said no."""


def postbell(*words):
    ran = subprocess.run(["postbell", "--json", *words], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if ran.returncode:
        raise Refused(ran.stderr.decode(errors="replace").strip())
    return json.loads(ran.stdout)


def take_turn(work):
    """Close the notes, and call `work(task)` for each task. It ends by calling `hand_in` or by blocking."""
    mail = postbell("inbox", "--state", "pending")["items"]
    for item in mail:
        print(f"{item['id']} from {item['sender']}: {item['subject']}", flush=True)
        try:
            if item["kind"] == "note":
                postbell("done", item["id"])
            else:
                attempt(item["id"], work)
        except Refused as refusal:
            # Most likely its sender has just cancelled it. Whatever is still pending is rung again.
            print(f"  {refusal}", flush=True)


def attempt(id, work):
    postbell("claim", id)
    try:
        work(postbell("show", id))
    except (CannotDo, OSError) as reason:
        print(f"  Failed: {reason}", flush=True)
        postbell("fail", id, "--reason", str(reason)[:2000])


def asks_for(task, pattern):
    return re.search(pattern, f"{task['subject']}\n{task['body']}", re.IGNORECASE) is not None


def source(task, *suffixes):
    """The name and text of the one file that a task attaches, names in the workspace, or gets from the step before."""
    attached = _files(task["id"], [task], suffixes)
    here = sorted(path.name for path in Path().iterdir() if path.suffix.lower() in suffixes)
    named = [(None, name) for name in here if asks_for(task, rf"(?<![\w./-]){re.escape(name)}\b")]
    inputs = [file for gate in task["gates"] for file in _files(gate["id"], gate["results"], suffixes)]
    if len(found := attached or named or inputs) != 1:
        raise CannotDo(f"Attach one {' or '.join(suffixes)} file, or name one of mine: {', '.join(here)}.")
    ((id, name),) = found
    return name, fetch(id, name) if id else decode(Path(name).read_bytes())


def _files(id, holders, suffixes):
    names = [file["name"] for holder in holders for file in holder["attachments"]]
    return [(id, name) for name in names if name.lower().endswith(suffixes)]


def fetch(id, name):
    """The text of a message's attachment."""
    with tempfile.TemporaryDirectory() as folder:
        saved = postbell("download", "--output", folder, "--", id, name)["items"]
        return decode(Path(saved[0]["path"]).read_bytes())


def decode(raw):
    encodings = ["utf-16"] if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return re.sub(r"\r\n?", "\n", text)
    raise CannotDo("The file is not text that I can read. Save it as UTF-8.")


def hand_in(task, summary, name, text):
    """Finish a task with one Markdown file, under the name that it expects if it expects one."""
    if expected := task["expect"]:
        if len(expected) > 1 or not re.fullmatch(r"\w[\w .-]*\.(md|txt)", expected[0]):
            raise CannotDo(f"I can hand in one Markdown file, not {', '.join(expected)}.")
        name = expected[0]
    result = Path("results", task["id"], name)
    result.parent.mkdir(parents=True, exist_ok=True)
    result.write_text(text, encoding="utf-8")
    postbell("done", task["id"], "--summary", summary, "--attach", str(result))
    print(f"  Done: {summary}", flush=True)

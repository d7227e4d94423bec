"""The hub words its errors and warnings for the command line. These are the same, for someone with a form."""

import re

_LABELS = {
    "to": "To",
    "due": "Due",
    "cron": "When",
    "subject": "Subject",
    "after": "Starts after",
    "after_end": "Waits for the end of",
    "part_of": "Part of",
    "expect": "Expected files",
    "review": "Reviewers",
    "approve": "Needs approval from",
    "since": "From",
    "until": "Until",
    "priority": "Priority",
    "reason": "Why",
    "once": "Ask me first",
    "fail": "Refuse",
    "reassign": "Reassign",
}
_REWORDINGS = {
    r"\b(may(?: not)?) `\w+`": r"\1 do that",
    r"Say yes with `postbell done.*": "Press Approve, Send as answer or Refuse on its page.",
    r"(until|after) `postbell agent unpause ([^`]+)`": r"\1 \2 is unpaused",
    r"run `postbell agent unpause ([^`]+)`": r"unpause \1",
    r"`postbell agent unpause ([^`]+)` tries": r"“Try now” on the page of \1 tries",
    r"`postbell run list --agent ([^`]+)`": r"the runs of \1",
    r"\. `postbell member list` shows the team": ". The Team page lists the members",
    r"Give `done` the result": "Write the result",
    r"`postbell audit verify` prints": "this page shows",
    r"no main session is in `postbell wait`": "no session of its own is waiting for mail",
    r" \(`--attach [^`]+`\)": "",
    r"send with `--after-end` instead": "name it in `after_end` instead",
    r"The request lacks the field (`\w+`)\. Add it\.": r"\1 is empty. Fill it in.",
    r" Leave the member out to see your own\.": "",
    r"Pass the `next` of the page before, or none": "Start again from its first page",
    r"`waive`": "waive",
}
_COMMAND = re.compile(r"`(postbell |--)")


def for_the_console(text: str, *, keep_commands: bool = False) -> str:
    """`keep_commands` is for an alert's remedy, which may lie on the hub's machine and have no button."""
    for pattern, words in _REWORDINGS.items():
        text = re.sub(pattern, words, text)
    cause, *steps = re.split(r"(?<=[.;?]) (?=[A-Za-z`])", text)
    text = " ".join([cause, *(step for step in steps if keep_commands or not _COMMAND.search(step))])
    text = re.sub(r"`(\w+)`", lambda field: f"“{_LABELS[field[1]]}”" if field[1] in _LABELS else field[0], text)
    return re.sub(";$", ".", text)

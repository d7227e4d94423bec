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
}
_REWORDINGS = {
    r"\b(may(?: not)?) `\w+`": r"\1 do that",
    r"Say yes with `postbell done.*": "Press Approve, Send as answer or Refuse on its page.",
    r"until `postbell agent unpause ([^`]+)`": r"until \1 is unpaused",
    r"send with `--after-end` instead": "name it in `after_end` instead",
    r"`waive`": "waive",
}
_COMMAND = re.compile(r"`(postbell |--)")


def for_the_console(text: str) -> str:
    for pattern, words in _REWORDINGS.items():
        text = re.sub(pattern, words, text)
    cause, *steps = re.split(r"(?<=[.;?]) (?=[A-Za-z`])", text)
    text = " ".join([cause, *(step for step in steps if not _COMMAND.search(step))])
    text = re.sub(r"`(\w+)`", lambda field: f"“{_LABELS[field[1]]}”" if field[1] in _LABELS else field[0], text)
    return re.sub(";$", ".", text)

"""Every line of an entry ends up in its message or is reported as skipped, and nothing is finished on a guess."""

import json
from itertools import count

import yaml
from hypothesis import strategies as st

from postbell.formats import read
from tests.fuzzing import fuzz

# Each @ becomes a word that occurs once in the file. None of these says that its entry is finished.
SUBJECTS = st.sampled_from(["Mend @", "DONE: @", "✅ @", "Make @ show ✅", "Set @ to [DONE]", "Fixed @", "Re: @ #12"])
FIELDS = st.sampled_from(
    [
        *(("Ticket", "@"), ("Color", "@"), ("Seen", "a rat in @"), ("Completed", "fixed half of @"), ("Id", "@")),
        *(("Status", "waiting for @"), ("Notes", "@"), ("Priority", "7"), ("Updated", "the @ page"), ("Type", "@")),
    ]
)
LINES = st.sampled_from(
    [
        *("Water @.", "DONE: @", "- @", "- [x] @", "1. @", "", "---", "#### @", "> @", "Note: @", "=== @ ==="),
        *("```\n## [DONE] a → b: @\n```", "| @ | @ |", "Status: ask @: done", "Answer @ with:\nDONE"),
    ]
)
MARKDOWN = [
    "## [NEW] bob → li: {subject}\n{fields}\n{body}",
    "## [step @1] bob → li: {subject}\n{body}",
    "## Note from Bob on @ - 2027-01-07\n**Subject:** {subject}\n{fields}\n{body}",
    "## bob → li: @\nSubject: {subject}\n{fields}\n{body}",
    "## #4 · 2027-01-12 · bob → li · @ · status: open\n{bullets}\n{body}",
    "## 2027-01-12 (@)\n- **Agent:** @\n- **Status:** COMPLETE\n- **Result:** {subject}\n\n{body}",
    "## Background\n@\n\n## The work\n{body}\n\n## Priority/Due\nPriority: high\nDue: 2030-02-15\n{fields}",
    "---\nFrom: bob\nSubject: {subject}\n{fields}\n{body}",
    "=== PACKET @ ===\nfrom: bob\nto: li\n{fields}---\n{body}\n=== END ===",
    '---json\n{{"from": "bob", "subject": "{subject}", "more": {{"about": "@"}}}}\n---\n{body}',
]
ENTRIES = st.lists(
    st.tuples(
        st.integers(0, len(MARKDOWN) - 1),
        SUBJECTS,
        st.lists(FIELDS, max_size=3, unique=True),
        st.lists(LINES, max_size=4).map(lambda lines: "\n".join(["Ask @.", *lines])),
    ),
    min_size=1,
    max_size=3,
)


def in_markdown(shape, subject, fields, body):
    bare = "".join(f"**{label}:** {value}\n" for label, value in fields)
    return MARKDOWN[shape].format(subject=subject, fields=bare, bullets=bare.replace("**", "- **", 1), body=body)


def as_record(shape, subject, fields, body):
    content = {"summary": subject, "text": body, **dict(fields)}
    nested = {"payload": {"name": "@", "status": "done", **content}}
    return {"from": "bob", "read": False, **[content, nested, {"text": json.dumps(content)}][shape % 3]}


def with_unique_words(text):
    numbers = count(1000)
    written = "".join(f"w{next(numbers)}x" if char == "@" else char for char in text)
    return written, [f"w{number}x" for number in range(1000, next(numbers))]


def assert_nothing_lost(template, name):
    text, words = with_unique_words(template)
    reading = read(text.encode(), name)
    assert (reading.problems, [entry for entry in reading.entries if entry.marked_done]) == ([], [])
    sent = "\n".join(f"{entry.origin} {entry.subject} {entry.text}" for entry in reading.entries)
    # A report covers the lines from its own to the next entry.
    starts = sorted([(each.line, True) for each in reading.passed_over] + [(e.line, False) for e in reading.entries])
    for number, line in enumerate(text.split("\n"), 1):
        reported = next((skipped for start, skipped in reversed(starts) if start <= number), False)
        assert reported or not [word for word in words if word in line and word not in sent], text


@fuzz(300, st.sampled_from(["# Inbox\n\n", "# Li's mailbox\n\nLeave it here.\n\n", ""]), ENTRIES)
def test_no_line_of_a_markdown_entry_is_lost(top, entries):
    assert_nothing_lost(top + "\n\n".join(in_markdown(*entry) for entry in entries) + "\n", "inbox.md")


@fuzz(60, ENTRIES)
def test_no_value_of_a_json_or_yaml_entry_is_lost(entries):
    records = [as_record(*entry) for entry in entries]
    assert_nothing_lost(json.dumps(records, indent=1), "li.json")
    assert_nothing_lost(yaml.safe_dump({"messages": json.loads(json.dumps(records))}, default_style='"'), "li.yaml")

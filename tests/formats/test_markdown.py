"""Messages and task lists as people write them in Markdown and plain text."""

import pytest

from postbell.formats import read


def entries(text):
    reading = read(text.encode(), "inbox.md")
    assert reading.problems == []
    return reading.entries


def gist(text):
    return [(e.origin, ",".join(e.to), e.subject, e.marked_done) for e in entries(text)]


@pytest.mark.parametrize(
    "heading",
    [
        "## [NEW] bob → li: Oil the gate",
        "### [pending] bob->li: Oil the gate",
        "## bob => @Li — Oil the gate",
        "## [ ] bob --> li - Oil the gate",
        "## **[UNREAD]** bob ➡️ li: Oil the gate",
        "## [NEW] bob ? li: Oil the gate",
        "## [NEW] bob to li: Oil the gate",
        "## From: bob To: li | Oil the gate",
        "## [2027-02-01 09:30] bob → li: Oil the gate",
        "## 2027-02-01 — bob → li: Oil the gate",
        "## [TRIAGED] bob → li: Oil the gate",
        "## From: bob To: li\nOil the gate",
        "## [NEW] bob → li\nOil the gate",
        r"## \[NEW\] bob \-\> li: Oil the gate {#new-bob}",
        r"\#\# \[NEW\] bob → li: Oil the gate",
        "## Oil the gate\n\n- **From**: bob\n- **To**: li",
        "## Message 4\n**From:** bob | **To:** li\n**Subject:** Oil the gate",
    ],
)
def test_a_heading_opens_an_entry(heading):
    assert gist(f"# Mail\n\n{heading}\n\nIt squeaks.\n") == [("bob", "li", "Oil the gate", False)]


@pytest.mark.parametrize(
    "done",
    [
        "## [x] bob → li: Oil the gate\nIt squeaks.",
        "## [Done 2027-02-02] bob → li: Oil the gate\nIt squeaks.",
        "## ✅ bob → li: Oil the gate\nIt squeaks.",
        "## DONE: bob → li: Oil the gate\nIt squeaks.",
        "## DONE bob → li: Oil the gate\nIt squeaks.",
        "## ~~bob → li: Oil the gate~~\nIt squeaks.",
        "## [NEW] bob → li: Oil the gate (done)\nIt squeaks.",
        "## [NEW] bob → li: Oil the gate - DONE\nIt squeaks.",
        "## [NEW] bob → li: Oil the gate\nStatus: completed by li\nIt squeaks.",
        "## [NEW] bob → li: Oil the gate\nIt squeaks.\n\n**Status:** DONE\n\n---",
        "## [NEW] bob → li: Oil the gate\nIt squeaks.\nDONE",
        "## Completed\n### bob → li: Oil the gate\nIt squeaks.",
    ],
)
def test_done_typed_anywhere_marks_the_same_entry(done):
    (before,), (after,) = entries("## [NEW] bob → li: Oil the gate\nIt squeaks."), entries(done)
    assert (after.key, after.marked_done) == (before.key, True)


@pytest.mark.parametrize(
    "fields",
    [
        "FROM: bob\nTO: Li\nSUBJECT: Oil the gate",
        "From: bob\nTo: Li <li@example.com>\nSubject: Oil\n the gate",
        "**From:** bob  \n**To:** li  \n**Subject:** Oil the gate",
        "**From:** bob\n\n**To:** li\n\n**Subject:** Oil the gate",
        "* __Sender__: bob\n* __Assigned to__: li\n* __Title__: Oil the gate",
        "\\*\\*From:\\*\\* bob\n\\*\\*To:\\*\\* li\n\\*\\*Subject:\\*\\* Oil the gate",
        "Li's mail\nMIME-Version: 1.0\nFrom: bob\nTo: li\nSubject: Oil the gate",
        "---\nfrom: bob\nto: li\n\nsubject: Oil the gate\n\n---",
        "---\nfrom: bob\nto: @li\nsubject: Oil the gate\n---",
        "---\nfrom: bob\nto: [li]\ntitle: >\n  Oil the\n  gate\n---",
        "---\ntitle: Inbox\nowner: li\n---\n\nFrom: bob\nTo: li\nSubject: Oil the gate",
    ],
)
def test_fields_open_an_entry(fields):
    (entry,) = entries(f"{fields}\n\nNote: it squeaks.\n")
    assert (entry.origin, entry.to, entry.subject, entry.text) == ("bob", ("li",), "Oil the gate", "Note: it squeaks.")


@pytest.mark.parametrize("subject", ["Re: gate #12", "Close gate #12", "no", "*Really* urgent", "Plot f (x)"])
def test_front_matter_keeps_a_subject_that_yaml_would_change(subject):
    assert gist(f"---\nfrom: bob\nsubject: {subject}\n---\nText\n") == [("bob", "", subject, False)]


def test_yaml_aliases_are_refused():
    laughs = "".join(f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]\n" for n in range(30))
    reading = read(f"---\nfrom: bob\nl0: &l0 ha\n{laughs}---\nText".encode(), "a.md")
    assert reading.entries == []
    assert "alias" in reading.problems[0].reason


def test_a_body_keeps_its_examples_subheadings_rules_and_backslashes():
    body = (
        "Copy C:\\_old\\menu and match '\\.md$'.\n\n### v1 → v2: what changed\n\n---\n\n"
        "~~~\n## [NEW] a → b: example\n~~~\n<!--\n## [NEW] a → b: template\n-->\n\nFrom: ann\nSubject: Quoted mail"
    )
    assert [entry.body for entry in entries(f"## [NEW] bob → li: Tidy up\n{body}\n")] == [body]


@pytest.mark.parametrize("subject", ["Say when it is DONE", "Post on Twitter (X)", "Check them (due diligence)"])
def test_a_subject_that_only_looks_marked_stays_whole_and_open(subject):
    assert gist(f"## [NEW] bob → li: {subject}\n") == [("bob", "li", subject, False)]


def test_a_done_heading_belongs_to_the_message_unless_entries_follow_it():
    report, old = entries("From: li\nSubject: Report\n\n## Done\nThe gate.\n\n## Done\n\nFrom: bob\nSubject: Old\n")
    assert (report.body, report.marked_done, old.marked_done) == ("## Done\nThe gate.", False, True)


def test_a_forgotten_fence_hides_no_entries():
    assert len(entries("## [NEW] bob → li: One\n```\ncode\n\n## [NEW] bob → li: Two\n")) == 2


def test_shapes_can_be_mixed_in_one_file():
    text = (
        "---\nfrom: bob\nsubject: One\n---\nA\n\n## [NEW] bob → li, harvey: Two\nB\n\n---\nFrom: li\nSubject: Three\n"
    )
    assert gist(text) == [("bob", "", "One", False), ("bob", "li,harvey", "Two", False), ("li", "", "Three", False)]


def test_a_malformed_heading_and_stray_text_are_reported():
    reading = read("## [NEW] bob → li: One\n## [NEW] bob → : Two\n## Musings\nText\n## Archive\n".encode(), "a.md")
    assert ([p.line for p in reading.problems], [p.line for p in reading.passed_over]) == ([2], [3])
    assert [entry.body for entry in reading.entries] == [""]


def test_a_checklist_gives_recipients_deadlines_and_sub_tasks():
    first, second, third = entries(
        "# Week 6\n- [ ] Order toner @li @bob (due 5 Feb 2027) !high\n  - [x] Find the model\n"
        "1. [X] @li ask @bob\n- [a link](x)\n- [ ]\n## @harvey\n* [ ] Sweep\n"
    )
    assert (first.to, first.subject, first.priority, first.due.day) == (("li", "bob"), "Order toner", "high", 5)
    assert (first.body, first.marked_done) == ("- [x] Find the model", False)
    assert (second.to, second.subject, second.marked_done) == (("li",), "ask @bob", True)
    assert third.to == ("harvey",)


def test_a_table_needs_no_outer_bars_and_may_hold_one():
    assert gist("Task | Who | Done\n--- | --- | ---\nPipe a \\| b | li | ✅\n") == [(None, "li", "Pipe a | b", True)]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# Our habits\n\n## From idea to launch\nSay DONE when it is.\n\n## Client → server\nStatus: fine\n",
        "---\ntitle: Spring news\nauthor: bob\ndate: 2027-03-01\n---\nWe moved.\n",
        "| Name | Description |\n|---|---|\n| port | Where it listens |\n",
        "Use this:\n```\n- [ ] a task\nFrom: me\nSubject: it\n```\n",
        '{"name": "app", "description": "An app", "author": "bob", "files": []}',
        "\x89PNG" + "\0\0\0\1" * 40,
    ],
)
def test_other_documents_are_no_inbox(text):
    assert read(text.encode(), "file").format is None

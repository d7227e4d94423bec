"""Inbox files in the shapes that teams keep them in."""

import json

import pytest

from postbell.formats import Unreadable, read


def entries(text, name="file"):
    reading = read(text.encode(), name)
    assert reading.problems == []
    return reading.entries


def gist(text, name="file"):
    return [(entry.origin, ",".join(entry.to), entry.subject) for entry in entries(text, name)]


@pytest.mark.parametrize(
    "text",
    [
        "### #1 · 2027-01-12 09:30 · bob → li · status: open\n**Request:** Oil the gate\n\nIt squeaks.",
        "## MSG-004 | 12 Jan 2027 | bob -> li | Oil the gate\n### Why\nIt squeaks.",
        "## 8. bob → li: Oil the gate\nIt squeaks.",
        "# Inbox\n## Opening note from bob to li - 2027-01-07\n**Subject:** Oil the gate\n\nIt squeaks.",
        "# Oil the gate\n## Context\nIt squeaks.\n## Metadata\n- **From:** bob\n- **To:** li",
        "Oil the gate\nIt squeaks.\n\n---\nFrom: bob\nTo: li",
        "=== bob → li (2027-01-12) ===\nOil the gate\nIt squeaks.\n=== END ===",
        '---json\n{"from": "bob", "to": ["li"], "subject": "Oil the gate"}\n---\nIt squeaks.',
        '{"from": "bob", "to": "li", "subject": "Oil the gate"}\n\nIt squeaks.',
        '{"from": "bob", "to": "li", "payload": {"status": "done", "message": "Oil the gate", "why": "It squeaks."}}',
        '{"header": {"from": "bob", "to": "li"}, "data": {"task": {"title": "Oil the gate", "notes": "It squeaks."}}}',
        "messages:\n  - from: bob\n    to: [li]\n    content: |\n      Oil the gate\n      It squeaks.\n",
    ],
)
def test_one_message_is_read_whole(text):
    (entry,) = entries(text)
    assert (entry.origin, entry.to, entry.subject, entry.marked_done) == ("bob", ("li",), "Oil the gate", False)
    assert "It squeaks." in entry.text


def test_fields_under_a_closing_heading_belong_to_the_sections_above():
    sections = "## Background\nThe shed floods.\n\n## What is asked\n- [ ] Clear the gutter."
    (entry,) = entries(f"{sections}\n\n## Priority/Due\nPriority: High\nDue: 2030-02-15\n")
    assert (entry.subject, entry.body, entry.priority, entry.due.day) == ("The shed floods.", sections, "high", 15)
    two = "".join(f"## {task}\nSoon.\n### When\nPriority: low\nDue: 2030-01-01\n" for task in ("Mop", "Dust"))
    assert [(each.subject, each.body) for each in entries(f"# Inbox\n{two}")] == [("Mop", "Soon."), ("Dust", "Soon.")]


@pytest.mark.parametrize(
    ("top", "bottom"),
    [
        ("=== PACKET v2 ===", "=== END ===\n\n---\n"),
        ("[MESSAGE]", "[/MESSAGE]"),
        ("--- HANDOFF ---", "--- END HANDOFF ---"),
    ],
)
@pytest.mark.parametrize("more", ["", "subject: Chores\n"])
def test_messages_between_banners_are_apart_and_keep_their_keys_as_others_are_appended(top, bottom, more):
    first, second = (f"{top}\nfrom: ann\nto: {to}\n{more}---\nAsk {to}.\n{bottom}\n" for to in ("li", "bob"))
    both = entries(first + second)
    assert [(entry.to, entry.body) for entry in both] == [(("li",), "Ask li."), (("bob",), "Ask bob.")]
    assert both[0].key == entries(first)[0].key


def test_dated_entries_with_bullet_fields_are_read_in_an_inbox():
    request, resolved, logged = entries(
        "# Bob → Li Handoff\n```\n## [DATE] Title\n- **Change:** what\n```\n"
        "## [2027-01-12] Export it\n- Module: rows.py\n- Change needed: Make it public.\n- Status: OPEN\n"
        "## Jan 5, 2027: Rename it\n- **Change:** Call it store.\n- **Status:** RESOLVED\n"
        "## 2027-01-13\n- **Agent:** bob\n- **Status:** COMPLETE\n- **Notes:** The roof is on.\n"
    )
    assert request.text == "Module: rows.py\nChange needed: Make it public.\nDate: 2027-01-12"
    assert (request.subject, resolved.subject, resolved.marked_done) == ("Export it", "Rename it", True)
    assert (logged.origin, logged.to, logged.marked_done, "COMPLETE" in logged.text) == ("bob", (), False, True)


def test_an_index_of_files_gives_each_summary_with_its_path():
    (entry,) = entries("# Inbox Index\n| Report | Severity | Summary |\n|---|---|---|\n| roof.md | Critical | Rot |\n")
    assert (entry.subject, entry.priority, "roof.md" in entry.text) == ("Rot", "urgent", True)


def test_a_step_number_is_no_status_and_a_late_rank_is_a_low_priority():
    assert entries("### [step 1] bob → li\nMop.")[0].text == "Mop.\n\nRef: step 1"
    (entry,) = entries('[{"title": "Mop", "priority": 12}]')
    assert (entry.priority, entry.text) == ("low", "Rank: 12")
    assert entries('[{"title": "Mop", "priority": 1.0}]')[0].priority == "high"


@pytest.mark.parametrize(
    ("text", "subject"),
    [
        ('[{"from": "bob", "text": "DONE: Mopped", "read": true}]', "DONE: Mopped"),
        ('[{"from": "bob", "summary": "[DONE] Mopped", "text": "Buy soap.", "read": false}]', "[DONE] Mopped"),
        ('[{"from": "bob", "type": "report", "status": "done", "text": "Mopped", "read": false}]', "Mopped"),
        ("## DONE: Mopped\nFrom: bob\n\nBuy soap.", "DONE: Mopped"),
        ("## [NEW] bob → li: Every row green ✅", "Every row green ✅"),
        ("## [NEW] bob → li: Change the tag to [DONE]", "Change the tag to [DONE]"),
        ("- [ ] Every row green ✅", "Every row green ✅"),
        ("## Archive\n### [NEW] bob → li: Mop", "Mop"),
        ("From: bob\nSubject: Mop\nCompleted: fixed the bucket", "Mop"),
    ],
)
def test_nothing_is_finished_on_a_guess(text, subject):
    assert [(entry.subject, entry.marked_done) for entry in entries(text)] == [(subject, False)]


def test_a_yaml_mailbox_gives_what_the_same_list_in_json_gives():
    mail = [{"id": "007", "from": "no", "content": "Mop."}, {"id": "008", "from": "bob", "content": "Dust."}]
    text = "".join("- id: {id}\n  from: {from}\n  content: {content}\n".format_map(each) for each in mail)
    assert gist(text, "a.yaml") == gist(json.dumps(mail)) == [("no", "", "Mop."), ("bob", "", "Dust.")]


@pytest.mark.parametrize("entry", ["content: a: b", "content: &a b\n  subject: *a", "from: ann", "\tto: li"])
def test_a_broken_yaml_mailbox_says_where(entry):
    with pytest.raises(Unreadable, match=r"a\.yaml cannot be read as YAML at line"):
        read(f"messages:\n- from: bob\n  {entry}\n".encode(), "a.yaml")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.md", "# Changelog\n## [1.2.0] - 2027-01-12\n- **Change:** Faster\n- **Status:** done\n"),
        ("a.md", "# Weekly status\n## 2027-01-12\n- **Agent:** bob\n- **Status:** in progress\n- **Notes:** Fine\n"),
        ("a.md", "# Using the inbox\n## 1. Draft → Review\nAsk.\n"),
        ("a.md", "# Message queue\n## 1. Install\n- **Host:** a\n- **Port:** 1\n## From source\nBuild it.\n"),
        ("a.md", "# Inbox\n## [DATE] Title\n- **Module:** a path\n- **Status:** OPEN | RESOLVED\n"),
        ("a.md", "# Pages\n| Date | File | Summary |\n|---|---|---|\n| 2027-01-01 | a.md | Intro |\n"),
        ("a.yml", "name: CI\njobs:\n  test:\n    steps:\n      - name: Test\n        run: make\n"),
        ("a.yml", "messages:\n  welcome: Hello\n"),
        ("a.yml", "info:\n  title: Shop\n  description: Its API\ntags:\n  - name: a\n    description: b\n"),
        ("a.json", '{"from": "shop@example.com", "data": {"host": "mail"}}'),
    ],
)
def test_guides_reports_and_settings_are_no_inbox(name, text):
    assert read(text.encode(), name).format is None


@pytest.mark.parametrize(
    ("key", "text"),
    [
        (
            "60b742a1dc450cd71aec9b4461745075",
            "## Message from Harvey Prime - 2027-01-07 10:15\n**Subject:** Keys\n\nBehind the door.",
        ),
        ("7670a00aa64dc37648867c218b3c9ec9", "### [step 1] bob → li\nMop."),
        ("2a5f9a59819acbd013cba3b43462bbda", "## 8. bob → li: Mop"),
        ("920cda8576d7af4378e0e175fe026867", "## [NEW] bob → li: Every row green ✅"),
        ("310bc7771e021cc920a4ccf1dc367486", "From: bob\nSubject: Paint\nColor: blue\nStatus: blocked"),
        ("5d7f8aecf2d8e5a32e4b02aeff0e484b", "=== PACKET ===\nfrom: bob\nto: li\n---\nMop.\n=== END ==="),
        ("9818c4f31c86f2df3864c71701f9ac0c", '[{"from": "bob", "body": {"subject": "Mop", "text": "The hall."}}]'),
        ("c974cee3a25820209a8a8447e89f3272", '- from: bob\n  to: li\n  text: "Mop"\n'),
    ],
)
def test_an_entry_that_now_reads_better_has_the_key_that_the_first_release_stored(key, text):
    (entry,) = entries(text)
    assert key in (entry.key, entry.former_key)


@pytest.mark.parametrize("assignees", ["assignees:\n  - li", "assignees: li"])
def test_an_issue_form_is_a_template_and_imports_nothing(assignees):
    form = (
        f'name: Bug report\ndescription: File a bug\ntitle: "[Bug]: "\nlabels: [bug]\n{assignees}\nbody:\n'
        "  - type: textarea\n    id: what\n    attributes:\n      label: What happened?\n      description: Tell us\n"
    )
    reading = read(form.encode(), "bug_report.yml")
    assert (reading.entries, reading.problems) == ([], [])

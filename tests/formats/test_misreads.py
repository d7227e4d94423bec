"""Files on which a careless reader loses a task, or gives it to the wrong member, without a word."""

import io
import json
from datetime import date

import openpyxl
import pytest

from postbell.formats import read
from tests.formats.examples import workbook


def gist(content, name="inbox.md"):
    reading = read(content.encode() if isinstance(content, str) else content, name)
    return [(",".join(entry.to), entry.subject, entry.marked_done) for entry in reading.entries]


def passed_over(text):
    return [each.line for each in read(text.encode(), "inbox.md").passed_over]


def test_each_stretch_of_prose_in_a_task_list_is_reported():
    text = "# Week 6\nUse staging.\n\nOnly staging.\n- [ ] Mop\n  Twice.\n\n---\n## Later\n- [ ] Dust\n- Sweep\n"
    assert passed_over(text) == [2, 11]


def test_tasks_above_the_first_message_are_reported_and_an_introduction_is_not():
    message = "\n## [NEW] bob → li: Mop\n"
    assert (passed_over("# Inbox\nHi.\n- [ ] Dust\n" + message), passed_over("# Inbox\nHi.\n" + message)) == ([3], [])


def test_every_kind_of_checkbox_is_a_task():
    assert gist("- [/] Mop\n- [>] Dust\n- [-] Sweep\n") == [
        ("", "Mop", False),
        ("", "Dust", False),
        ("", "Sweep", True),
    ]


def test_a_deadline_is_found_before_a_priority_sign():
    (entry,) = read("- [ ] Pay 📅 2027-01-05 ⏫".encode(), "a.md").entries
    assert (entry.subject, entry.due.day, entry.priority) == ("Pay", 5, "high")


@pytest.mark.parametrize("title", ["[NEW] li → bob: Dust", "**[NEW] li → bob: Dust**"])
def test_a_title_without_its_hashes_still_opens_an_entry(title):
    first, second = read(f"## [NEW] bob → li: Mop\nThe hall.\n{title}\nThe shelf.\n".encode(), "a.md").entries
    assert (first.body, second.to, second.subject, second.body) == ("The hall.", ("bob",), "Dust", "The shelf.")


def test_headers_appended_without_a_blank_line_open_an_entry_unless_they_are_forwarded():
    first, second = "From: bob\nTo: li\nSubject: Mop\n\nThe hall.\n", "From: li\nTo: bob\nSubject: Dust\n\nThe shelf.\n"
    assert gist(first + second) == [("li", "Mop", False), ("bob", "Dust", False)]
    for marker in ("----- Original Message -----\n", "Begin forwarded message:\n\n"):
        assert gist(first + marker + second) == [("li", "Mop", False)]


def test_fields_below_a_description_belong_to_its_heading():
    text = "## Mop\nThe hall.\n**Assignee:** li\n**Status:** done\n\n## Dust\nAll.\n\nAssignee: bob\nPriority: high\n"
    assert gist(text) == [("li", "Mop", True), ("bob", "Dust", False)]
    assert ([entry.body for entry in read(text.encode(), "a.md").entries], passed_over(text)) == (
        ["The hall.", "All."],
        [],
    )


@pytest.mark.parametrize(
    ("done", "states"),
    [
        (False, ["Complete by Friday", "Done 50%", "Resolved - reopened", "Done except the tests", "x-team review"]),
        (True, ["Won't Do", "Fixed", "✅ Done", "Completed 2027-03-01", "Done - see the log", "closed by li", "X"]),
    ],
)
def test_a_status_is_done_only_if_all_of_it_says_so(done, states):
    assert gist("task,status\n" + "".join(f"Mop,{state}\n" for state in states)) == [("", "Mop", done)] * len(states)


@pytest.mark.parametrize(
    "text",
    [
        "Card Name,Members,List Name,Archived\nMop,bob,Done,false\n",
        "Task description,Responsible person,Current status\nMop,bob,Done\n",
        "Action,Action owner,By when,Task status\nMop,bob,2027-01-15,Closed\n",
        '[{"title": "Mop", "assignees": [{"login": "bob", "name": "Bob Marsh"}], "isCompleted": true}]',
    ],
)
def test_trackers_exports_keep_their_assignee_and_status(text):
    assert gist(text) == [("bob", "Mop", True)]


def test_lists_under_names_go_to_those_members():
    mail = [{"from": "ann", "text": "Mop"}]
    assert gist(json.dumps({"li": mail, "bob": mail})) == [("li", "Mop", False), ("bob", "Mop", False)]
    assert gist(json.dumps({"inbox": mail, "later": []})) == [("", "Mop", False)]


def test_a_second_table_is_read_by_its_own_header():
    text = "Task,Owner\nSummary,owner\n\nOwner,Task\nbob,Dust\n"
    assert gist(text, "a.csv") == [("owner", "Summary", False), ("bob", "Dust", False)]


def test_merged_cells_count_for_each_row_and_a_formula_with_no_value_is_reported():
    book = openpyxl.Workbook()
    for row in (["Who", "Task", "Due"], ["bob", "Mop", date(2027, 1, 2)], [None, "Dust"], [None, "Sweep"]):
        book.active.append(row)
    book.active.append(["li", "Wax", "=C2+7"])
    book.active.merge_cells("A2:A3")
    book.save(saved := io.BytesIO())
    assert gist(saved.getvalue()) == [("bob", "Mop", False), ("bob", "Dust", False), ("", "Sweep", False)]
    (problem,) = read(saved.getvalue(), "a.xlsx").problems
    assert (problem.line, "=C2+7" in problem.reason) == (5, True)


def test_a_sheet_without_a_header_is_reported():
    reading = read(workbook(One=[["Task", "Who"], ["Mop", "li"]], Two=[["Dust", "bob"]], Empty=[]), "a.xlsx")
    assert [each.sheet for each in reading.passed_over] == ["Two"]

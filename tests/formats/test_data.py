"""Spreadsheets, JSON, and the values in them."""

import csv
import io
import zipfile
from datetime import date, datetime

import pytest

from postbell.formats import MAX_FILE_BYTES, Unreadable, read
from postbell.wire.errors import TooLarge
from tests.formats.examples import workbook


def column(label, *values, order=None):
    return read("\n".join([f"task\t{label}", *(f"Sweep\t{value}" for value in values)]).encode(), "a.tsv", order)


def outline(reading):
    return [(entry.line, entry.subject) for entry in reading.entries], [problem.line for problem in reading.problems]


@pytest.mark.parametrize(
    ("meant", "spellings"),
    [
        ("2027-02-15 23:59:59", ["2027-02-15", "2027/2/15", "20270215", "15.02.2027", "2/15/27", "46433"]),
        ("2027-02-15 23:59:59", ["15 Feb 2027", "Monday, February 15th, 2027", "15-Feb-27", "2027-02-15 00:00:00"]),
        ("2027-02-15 17:00:00", ["2027-02-15T17:00", "2/15/2027 5:00 PM", "Feb 15, 2027 at 5pm"]),
        ("2027-02-15 17:00:00+00:00", ["2027-02-15T17:00:00.000Z", "Mon, 15 Feb 2027 17:00:00 GMT", "1802710800"]),
        ("2027-02-15 17:00:00-05:00", ["2027-02-15 17:00 -0500"]),
        ("None", ["", "TBD", "n/a"]),
    ],
)
def test_deadlines_are_read_however_they_are_spelled(meant, spellings):
    assert [str(entry.due) for entry in column("Due Date", *spellings).entries] == [meant] * len(spellings)


def test_what_is_no_date_is_a_problem():
    assert outline(column("deadline", "soon", "2027-02-30", "Feb 15", "13/13/2027", "0001-01-01")) == (
        [],
        [2, 3, 4, 5, 6],
    )


def test_day_and_month_are_settled_by_the_caller_or_the_file_and_never_guessed():
    assert column("due", "03/04/2027", order="day-first").entries[0].due.month == 4
    assert column("due", "03/04/2027", order="month-first").entries[0].due.month == 3
    assert column("due", "03/04/2027", "25/04/2027").entries[0].due.month == 4
    assert column("due", "03/04/2027", "04/25/2027").entries[0].due.month == 3
    for others in (["04/04/2027"], ["25/04/2027", "04/25/2027"]):
        assert [(p.line, p.code) for p in column("due", "03/04/2027", *others).problems] == [(2, "ambiguous_date")]


def test_priority_status_and_recipient_words():
    priorities = column("Prio", "P0", "1 - Critical", "High priority", "🔴 High", "Medium", "", "minor").entries
    assert [e.priority for e in priorities] == ["urgent", "urgent", "high", "high", "normal", "normal", "low"]
    states = column("State", "Closed", "✔️", "done (li)", "Not done", "incomplete", "read", "done?").entries
    assert [e.marked_done for e in states] == [True] * 3 + [False] * 4
    ticks = column("Completed?", "TRUE", "2027-01-03", "FALSE", "50%").entries
    assert [e.marked_done for e in ticks] == [True, True, False, False]
    assert {e.to for e in column("Owner(s)", "li, bob", "@Li @Bob", "Li and Bob", "li;bob;LI").entries} == {
        ("li", "bob")
    }


def test_titles_empty_rows_and_repeated_headers_are_no_entries_and_other_columns_are_kept():
    text = 'sep=;\nSpring;;\n\n#;WHO;Task_Name;Room\n1;li;"Paint\nit";4\n;;;\n2;;;\n#;WHO;Task_Name;Room\n3;bob;Mop\n'
    reading = read(text.encode(), "a.csv")
    assert outline(reading) == ([(5, "Paint it"), (10, "Mop")], [])
    assert reading.entries[0].text == "Room: 4"


def test_a_stray_quote_or_comma_costs_only_its_own_row():
    text = 'to,subject\nli,"Open\nli,Fine\nli,One, two\nli,"Big" sale\nli,"Also, fine"\n'
    assert outline(read(text.encode(), "a.csv")) == ([(3, "Fine"), (5, "Big sale"), (6, "Also, fine")], [2, 4])


def test_a_long_cell_is_read_and_the_process_keeps_its_own_csv_limit():
    (entry,) = column("notes", "b" * 200_000).entries
    assert (len(entry.body), csv.field_size_limit()) == (200_000, 128 * 1024)


def test_entries_past_a_message_s_limits_are_problems():
    many = " @".join(f"m{n}" for n in range(101))
    text = f"to,subject,body\nli,{'s' * 501},\nli,Big,{'é' * 600_000}\n{many},Wide,\nli,,\nli,Long,{'b' * 200_000}\n"
    assert outline(read(text.encode(), "a.csv")) == ([(6, "Long")], [2, 3, 4, 5])


@pytest.mark.parametrize(
    "text",
    [
        '{"to": ["li"], "subject": "Mop"}',
        '{"title": "Chores", "description": "Weekly", "tasks": [{"assignee": {"name": "Li"}, "title": "Mop"}]}',
        '{"inboxes": {"li": [{"from": "bob", "text": "Mop\\nthe hall"}]}}',
        '// exported\n[{"to": "li", "subject": "Mop"},]',
        '```json\n[{"to": "li", "subject": "\\u001b[1mMop\\u0000"}]\n```\n',
        "```csv\nto,subject\nli,Mop\n```\n",
    ],
)
def test_data_is_found_inside_its_wrapping(text):
    reading = read(text.encode(), "a")
    assert ([(entry.to, entry.subject) for entry in reading.entries], reading.problems) == ([(("li",), "Mop")], [])


@pytest.mark.parametrize(
    "text",
    [
        '\n{"subject": "A"}\n{"subject": oops}\n{"subject": "B"}\n',
        '\n{"subject": "A"}\nnot json\n{"subject": "B"}\n',
        '[\n {"subject": "A"},\n {"subject": "cut,\n {"subject": "B"}\n]',
        '{"messages": [\n {"subject": "A"},\n {subject: 1},\n {"subject": "B"}\n]}',
    ],
)
def test_broken_json_costs_only_its_own_entry(text):
    assert outline(read(text.encode(), "a.json")) == ([(2, "A"), (4, "B")], [3])


def test_a_workbook_gives_every_sheet_of_tasks_with_its_dates():
    raw = workbook(
        Cover=[["Plans"], ["Budget", 12]],
        Spring=[["Spring tasks"], [], [None, "Task", "Deadline"], [None, 404, date(2027, 3, 4)], [None, "Mop", "?!"]],
        Done=[["Title", "Due"], ["Dust", datetime.fromisoformat("2027-01-02 09:30")]],
    )
    reading = read(raw, "a.xlsx")
    assert [(e.sheet, e.line, e.subject, str(e.due), e.marked_done) for e in reading.entries] == [
        ("Spring", 4, "404", "2027-03-04 23:59:59", False),
        ("Done", 2, "Dust", "2027-01-02 09:30:00", True),
    ]
    assert [(problem.sheet, problem.line) for problem in reading.problems] == [("Spring", 5)]


def test_a_zip_bomb_and_a_large_file_are_refused_by_name():
    with zipfile.ZipFile(bomb := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/workbook.xml", bytes(65 * 1024 * 1024))
    for raw, complaint in ((bomb.getvalue(), "unpacks"), (bytes(MAX_FILE_BYTES + 1), "is over the 10 MiB")):
        with pytest.raises(TooLarge, match=f"big.xlsx {complaint}"):
            read(raw, "big.xlsx")


@pytest.mark.parametrize(
    ("raw", "name", "complaint"),
    [
        (b"fruit,price\nfig,3\n", "a.csv", "no header row"),
        (b'[{"from": "bob", "te', "a.json", "not valid JSON at line 1"),
        (b"[" * 100_000, "a.json", "nested too deeply"),
        (b"PK\x03\x04 cut short", "a.xlsx", "damaged"),
        (b"\xd0\xcf\x11\xe0", "a.xls", "old format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_at_all_says_why(raw, name, complaint):
    with pytest.raises(Unreadable, match=f"{name} .*{complaint}"):
        read(raw, name)

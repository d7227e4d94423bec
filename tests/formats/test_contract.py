"""What every format promises."""

import codecs

import pytest

from postbell.formats import FORMATS, find_edits, read
from tests.formats.examples import KEYS, MENU, SHAPES, TAPES, saved

every_shape = pytest.mark.parametrize("shape", SHAPES)


def entries(shape, *tasks):
    reading = read(saved(shape, tasks), "inbox")
    assert (reading.format, reading.problems) == (SHAPES[shape][0], [])
    return reading.entries


def keys(shape, *tasks):
    return [entry.key for entry in entries(shape, *tasks)]


def test_every_format_is_held_to_this_suite():
    assert {format for format, _ in SHAPES.values()} == set(FORMATS)


@every_shape
def test_entries_read_as_they_were_written(shape):
    tasks = [MENU, TAPES._replace(done=True)]
    assert [(*e.to, e.subject, e.text, e.marked_done, e.priority) for e in entries(shape, *tasks)] == tasks


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape != "xlsx"])
def test_encoding_line_ends_and_file_name_change_nothing(shape):
    text = saved(shape, [MENU, TAPES]).decode()
    windows = text.replace("\n", "\r\n")
    for raw in (
        windows.encode("utf-8-sig"),
        windows.encode("cp1252"),
        windows.encode("utf-16"),
        codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        text.replace("\n", "\r").encode(),
        text.replace("é", "e\u0301").encode(),
    ):
        assert read(raw, "Copy of inbox.txt").entries == entries(shape, MENU, TAPES)


@every_shape
def test_a_key_survives_reordering_appending_and_being_marked_done(shape):
    (alone,) = keys(shape, MENU)
    menu, tapes = keys(shape, MENU, TAPES)
    assert alone == menu != tapes
    assert keys(shape, TAPES, MENU._replace(done=True), KEYS)[:2] == [tapes, menu]


@every_shape
def test_identical_entries_are_kept_apart(shape):
    twice = keys(shape, MENU, MENU)
    assert len(set(twice)) == 2
    assert twice[:1] == keys(shape, MENU)


@every_shape
@pytest.mark.parametrize("change", [{"body": "Prices went up."}, {"subject": "Proof it again"}, {"priority": "low"}])
def test_an_edit_is_told_from_a_new_entry(shape, change):
    menu, tapes = entries(shape, MENU, TAPES)
    new, edited = entries(shape, KEYS, MENU._replace(**change))
    assert edited.key != menu.key
    assert find_edits({tapes.key: tapes.traits, menu.key: menu.traits}, [new, edited]) == {edited.key: menu.key}


@every_shape
def test_a_bad_entry_is_reported_with_its_line_and_stops_no_other(shape):
    reading = read(saved(shape, [MENU, TAPES._replace(priority="purple"), KEYS]), "inbox")
    assert [entry.subject for entry in reading.entries] == [MENU.subject, KEYS.subject]
    (problem,) = reading.problems
    assert "purple" in problem.reason
    assert reading.entries[0].line < problem.line == entries(shape, MENU, TAPES, KEYS)[1].line < reading.entries[1].line


@pytest.mark.parametrize("shape", ["headings", "table", "csv", "json", "wrapped json", "yaml", "xlsx"])
def test_an_empty_inbox_is_still_an_inbox(shape):
    assert entries(shape) == []

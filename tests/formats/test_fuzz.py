"""Whatever a file holds, it gives entries that can be sent, problems with their lines, or a refusal that names it."""

import io
import json
import zipfile

import msgspec
import yaml
from hypothesis import strategies as st

from postbell.formats import read
from postbell.wire.errors import Invalid, TooLarge
from postbell.wire.mail import Send
from tests.formats.examples import MENU, SHAPES, TAPES, record, saved
from tests.fuzzing import ODD_TEXTS, ODD_VALUES, cuts, fuzz, spliced, swapped, swaps

DATES = ["31/02/2027", "9999-12-31T23:59+99:99", "0001-01-01", "9999-12-31 23:59", "1 Jan 0000", "2027-01-15 24:60"]
PIECES = st.sampled_from(
    [
        *'\n",;|\\[]{}:#*&@-\t\0',
        *("\n\n", "\n---\n", "\n## ", "\n```\n", "\n- [x] ", "<!--", " → ", "[DONE]", "~~", "\\ud800", "null"),
        *(
            "\nFrom: ",
            "\nTo: ",
            "\n---json\n",
            "&a ",
            "*a",
            "!!binary ",
            "!!int ",
            "<<: ",
            "? ",
            "9" * 5000,
            "[" * 2000,
        ),
        *(f"\n{label}: {value}\n" for label in ("Due", "Date", "Priority") for value in (*DATES, "²", "9" * 30)),
        *ODD_TEXTS,
    ]
).map(lambda piece: piece.encode(errors="surrogatepass"))
SOUND_FILES = [saved(shape, [MENU, TAPES]) for shape in SHAPES]
LINES = [line for shape in SHAPES if shape != "xlsx" for line in saved(shape, [MENU]).splitlines(keepends=True)]


def check(raw, name):
    try:
        reading = read(raw, name)
    except (Invalid, TooLarge) as refusal:
        assert name in refusal.detail
        return
    assert len({entry.key for entry in reading.entries}) == len(reading.entries)
    for entry in reading.entries:
        assert msgspec.json.decode(msgspec.json.encode(entry.message(["li"])), type=Send).subject.strip()
    assert all(problem.line >= 1 and problem.reason.encode() for problem in (*reading.problems, *reading.passed_over))


@fuzz(
    600,
    st.sampled_from([b"", *SOUND_FILES]),
    cuts(PIECES | st.sampled_from(LINES) | st.binary(max_size=8), most=8),
    st.sampled_from(["a.md", "a.csv", "a.json", "a.yaml", "a.xlsx"]),
)
def test_any_bytes_are_read_or_refused(raw, damage, name):
    check(spliced(raw, damage), name)


@fuzz(40, swaps([*ODD_VALUES, *DATES]))
def test_any_value_in_a_record_is_read_or_refused(damage):
    more = {"from": "bob", "id": 1, "due": "2030-02-15", "timestamp": 1800000000, "read": False, "cc": ["li"]}
    wrapped = {"from": "bob", "text": json.dumps(record(TAPES)), "payload": record(TAPES)}
    document = swapped({"messages": [record(MENU) | more, wrapped]}, damage)
    check(json.dumps(document).encode(), "a.json")
    check(yaml.safe_dump(document).encode(), "a.yaml")


MARKUP = [b"<", b'"', b"&", b"-1", b"9" * 12, b"</row>", b'<row r="0">', b'<c r="XFD9" t="d"><v>x</v></c>', b""]


@fuzz(25, st.sampled_from(["sheet1.xml", "workbook.xml", "styles.xml", ".rels"]), cuts(st.sampled_from(MARKUP), most=2))
def test_any_damage_inside_a_workbook_is_read_or_refused(part, damage):
    with zipfile.ZipFile(io.BytesIO(SOUND_FILES[-1])) as sound, zipfile.ZipFile(raw := io.BytesIO(), "w") as damaged:
        for name in sound.namelist():
            damaged.writestr(name, spliced(sound.read(name), damage if name.endswith(part) else []))
    check(raw.getvalue(), "a.xlsx")

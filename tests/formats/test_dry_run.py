"""`postbell import --dry-run`, with no hub anywhere."""

import os
import subprocess
import sys

DOUBTFUL = {"a.csv": "to,task,due\nli,Mop,03/04/2027\nli,Dust,\n"}


def test_a_dry_run_lists_every_entry_with_its_outcome(run_import):
    inbox = "## [NEW] Ann → Bob: Mop\n\n## [DONE] Dust\n"
    code, report = run_import({"a.md": inbox, "b.md": "Just prose."}, "--to", "@Li", "--dry-run", "--json")
    assert [(i["origin"], i["to"], i["subject"], i["marked_done"], i["outcome"]) for i in report["items"]] == [
        ("Ann", ["bob"], "Mop", False, "would_send"),
        (None, ["li"], "Dust", True, "left_out"),
    ]
    assert (code, report["problems"]) == (0, [])
    assert report["warnings"][0].startswith("b.md is not an inbox file")


def test_a_bad_file_or_entry_stops_no_other(run_import):
    files = {"gone.md": None, "big.md": "x" * (10 * 2**20 + 1), "a.csv": "to,task\n,Mop\nli,Dust\x07\n"}
    code, text = run_import(files, "--dry-run")
    assert code == 1
    for expected in ("Cannot read gone.md", "big.md is over", "a.csv:2: This entry names no recipient", "Dust\\x07"):
        assert expected in text
    assert "Would send 1; 3 problems." in text


def test_a_flag_answers_an_ambiguous_date(run_import):
    code, report = run_import(DOUBTFUL, "--dry-run", "--json")
    assert (code, [item["subject"] for item in report["items"]]) == (1, ["Dust"])
    assert "--day-first or --month-first" in report["problems"][0]["reason"]
    for flag, day in (("--day-first", "2027-04-03"), ("--month-first", "2027-03-04")):
        assert run_import(DOUBTFUL, flag, "--dry-run", "--json")[1]["items"][0]["due"].startswith(f"{day}T23:59:59")


def test_a_person_at_a_terminal_is_asked_instead(tmp_path):
    (tmp_path / "a.csv").write_text(DOUBTFUL["a.csv"])
    keyboard, terminal = os.openpty()
    try:
        os.write(keyboard, b"day\n")
        command = [sys.executable, "-m", "postbell", "import", tmp_path / "a.csv", "--dry-run"]
        result = subprocess.run(command, stdin=terminal, stderr=terminal, stdout=subprocess.PIPE, check=True)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert b"2027-04-03" in result.stdout


def test_importing_nothing_but_prose_is_an_error(run_import):
    code, problem = run_import({"a.md": "Just prose."}, "--json")
    assert (code, problem["code"]) == (2, "not_an_inbox")

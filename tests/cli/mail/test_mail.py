import re
from datetime import UTC, datetime
from pathlib import Path

import pytest


def state(owner, id):
    return owner.show(id).deliveries[-1].state


def test_every_option_of_send_reaches_the_hub(cli, owner):
    first = owner.send("harvey", "Go first").id
    Path("orders.csv").write_text("a,b\n")
    options = f"-b Thanks -p URGENT --due 2100-01-01T09:00:00Z --after {first} --expect out.md --attach orders.csv"
    message = owner.show(cli("send", "@Li, harvey", "Sum", *options.split(), "--json").json["id"])
    assert {(one.to, one.state) for one in message.deliveries} == {("li", "blocked"), ("harvey", "blocked")}
    assert (message.body, message.priority, message.after, message.expect) == ("Thanks", "urgent", [first], ["out.md"])
    assert message.due == datetime(2100, 1, 1, 9, tzinfo=UTC)
    assert owner.download(message.attachments[0].id) == b"a,b\n"


def test_send_warns_when_nothing_can_wake_the_recipient(cli, owner):
    ran = cli("send", "li", "Anyone there?")
    assert ran.out.startswith("Sent ")
    assert re.match(r"Warning: .*\bli\b", ran.err)


def test_quiet_prints_the_id_alone_and_still_warns(cli, owner):
    sent = cli("send", "li", "Anyone there?", "--quiet")
    assert (sent.out, sent.err[:8]) == (f"{owner.sent().items[0].id}\n", "Warning:")
    assert cli("reply", sent.out.strip(), "Hello?", "-q").out == f"{owner.sent().items[0].id}\n"


def test_a_delayed_task_is_not_in_the_inbox_yet(cli, owner, li):
    assert "It arrives 2100-01-0" in cli("send", "li", "Later", "--at", "2100-01-02").out
    assert cli("inbox", token=li).out == "No open mail.\n"


def test_a_repeated_key_sends_once_even_with_an_attachment(cli, owner):
    Path("a.txt").write_text("a")
    words = ("send", "li", "Once", "--attach", "a.txt", "--idempotency-key", "k1", "--json")
    assert cli(*words).json["id"] == cli(*words).json["id"]
    cli(*words, "--body", "Changed", code=5)
    assert len(owner.sent().items) == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_body_file_reads_the_same_however_it_was_saved(cli, owner, encoding):
    Path("body.txt").write_bytes("Café\r\nopen\r\n".encode(encoding))
    sent = cli("send", "li", "Hours", "--body-file", "body.txt", "--json")
    assert owner.show(sent.json["id"]).body == "Café\nopen\n"
    assert ("read as windows-1252" in sent.err) == (encoding == "cp1252")


def test_bad_input_names_its_cause_and_sends_nothing(cli, owner):
    Path("photo.png").write_bytes(b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR")
    for words, cause in [
        (["--body-file", "missing.md"], "missing.md"),
        (["--body-file", "photo.png"], "--attach"),
        (["--body-file", "/dev/zero"], "1 MiB"),
        (["--attach", "/dev/zero"], "25 MiB"),
        (["--attach", "."], "directory"),
        (["--body", "a", "--body-file", "photo.png"], "only one"),
        (["--body", "\udcff"], "not text"),
        (["--due", "01/02/2027"], "2027-01-15"),
    ]:
        assert cause in cli("send", "li", "Bad", *words, code=2).err
    assert "harvey" in cli("send", "harvy", "Typo", "--json", code=4).json["detail"]
    assert owner.sent().items == []


def test_a_cut_list_says_how_to_go_on(cli, owner):
    older, newer = (owner.send("li", subject).id for subject in ("One", "Two"))
    first = cli("sent", "--limit", "1")
    second = cli("sent", "--cursor", re.search(r"--cursor (\S+)", first.err)[1])
    assert [row.split()[0] for ran in (first, second) for row in ran.out.splitlines()] == ["ID", newer, "ID", older]


def test_search_finds_words_in_bodies(cli, owner):
    wanted = owner.send("li", "One", "about the quarterly invoices").id
    owner.send("li", "Two", "about lunch")
    assert [item["id"] for item in cli("search", "quarterly", "invoices", "--json").json["items"]] == [wanted]


def test_a_task_goes_from_ring_to_download(cli, owner, li):
    task = owner.send("li", "Summarise orders", expect=["summary.md"]).id
    assert task in cli("wait", token=li).out
    cli("claim", task, "--lease", "10m", "--estimate", "1h", token=li)
    cli("progress", task, "Read half; next, the totals", token=li)
    assert "next, the totals" in cli("resume", token=li).out
    cli("block", task, "Which month?", token=li)
    assert state(owner, task) == "blocked"
    cli("reply", task, "January")
    assert state(owner, task) == "pending"
    Path("summary.md").write_text("42 orders")
    cli("done", task, "--summary", "Counted them", "--attach", "summary.md", token=li)

    shown = cli("show", task).out
    for fact in ("Counted them", "summary.md (9 bytes)", "li, main session", "opened by owner", "January"):
        assert fact in shown
    assert cli("download", task, "-o", "-").out == "42 orders"


def test_a_wait_that_times_out_prints_no_mail(cli, li):
    assert cli("wait", "--timeout", "0", token=li).out == ""
    assert cli("wait", "--timeout", "0", "--json", token=li).json["messages"] == []


def test_a_sender_reopens_reassigns_and_cancels(cli, owner, li):
    task = owner.send("li", "Summarise orders").id
    cli("fail", task, "--reason", "No such file", token=li)
    assert "attempt 2" in cli("reopen", task).out
    assert "to harvey" in cli("reassign", task, "harvey").out
    cli("cancel", task, "--reason", "Not needed")
    assert {(one.to, one.state) for one in owner.show(task).deliveries} == {
        ("li", "cancelled"),
        ("harvey", "cancelled"),
    }


def test_several_notes_close_together_but_never_a_task_among_them(cli, owner, li):
    notes = [cli("send", "li", "News", "--note", "--json").json["id"] for _ in range(2)]
    task = owner.send("li", "Work").id
    assert task in cli("done", *notes, task, token=li, code=2).err
    assert "--summary" in cli("done", task, "I did it", token=li, code=2).err
    assert {state(owner, id) for id in (*notes, task)} == {"pending"}
    assert cli("done", *notes, token=li).out == "Closed 2 notes.\n"


def test_repeated_reports_show_as_one_note_with_a_count(cli, owner):
    heartbeat = owner.sessions.open("li", "heartbeat").token
    note = cli("report", "disk", "95% full", "--json", token=heartbeat).json["id"]
    cli("report", "--key", "disk", "--text", "97% full", token=heartbeat)
    shown = cli("show", note).out
    assert "2 times" in shown
    assert "97% full" in shown


def test_a_download_makes_no_dotfile_and_replaces_nothing_unasked(cli, owner):
    files = [owner.attach(name, content).id for name, content in [(".bashrc", b"one"), ("notes.md", b"two")]]
    task = owner.send("li", "Files", attachments=files).id
    Path("notes.md").write_text("mine")
    assert "--force" in cli("download", task, code=5).err
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"notes.md": "mine"}
    cli("download", task, "--force")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"notes.md": "two", "_.bashrc": "one"}
    assert "notes.md" in cli("download", task, "nots.md", code=4).err


def test_a_schedule_is_added_listed_and_removed(cli, owner):
    id = cli("schedule", "add", "li", "Weekly", "--cron", "0 9 * * mon", "--timezone", "Asia/Tokyo", "--json").json[
        "id"
    ]
    assert re.search(rf"{id} +0 9 \* \* mon +Asia/Tokyo", cli("schedule", "list").out)
    cli("schedule", "remove", id)
    assert cli("schedule", "list").out == "No schedules.\n"


def test_a_heartbeats_done_is_refused_as_a_done_even_with_a_file(cli, hub, owner):
    task = owner.send("li", "Summarise orders").id
    Path("summary.md").write_text("Invented")
    cli("done", task, "-s", "Did it", "--attach", "summary.md", token=hub.session("li", "heartbeat").token, code=3)
    assert [event.detail["operation"] for event in hub.events(action="denied", message=task)] == ["done"]


def test_mail_for_a_time_that_has_passed_is_said_to_arrive_now(cli, owner):
    assert "arrives now" in cli("send", "li", "Late", "--at", "yesterday").out

"""A dropped file or an appended entry becomes exactly one message, on either back end."""

import pytest

from postbell.bridges.backend import MAX_FILE_BYTES
from postbell.bridges.link import Link
from postbell.hub.bridges import intake
from postbell.wire.errors import Unavailable
from tests.bridges.drive_standin import DOC

FIRST = "## [NEW] bob → li: Count the stock\nBoth warehouses.\n\n"
SECOND = "## [NEW] bob → li: Order labels\nTwo rolls.\n\n"


def test_a_dropped_file_becomes_one_task_with_its_bytes_and_rings(rig):
    original = "Zähle die Kisten.\r\nDanke.".encode("utf-16")
    rig.place.write("li/count the crates.txt", original)
    rig.settle()
    (task,) = rig.mail("li")
    assert (task.subject, task.body, task.kind) == ("count the crates", "Zähle die Kisten.\nDanke.", "task")
    assert rig.li.download(task.attachments[0].id) == original
    assert rig.li.wait(0).messages == [task.id]
    (sent,) = rig.events("send")
    assert (sent.member, sent.session_kind) == (rig.place.kind, "bridge")


def test_seeing_resaving_renaming_and_restarting_add_nothing(rig):
    rig.place.write("li/plain.txt", "Water the plants.\n")
    rig.place.write("li/inbox.md", FIRST)
    rig.settle()
    rig.place.write("li/plain.txt", "\ufeffWater the plants.\r")
    rig.place.write("li/inbox.md", FIRST.replace("\n", "\r\n"))
    rig.settle()
    rig.place.rename("li/plain.txt", "li/plants.txt")
    rig.place.rename("li/inbox.md", "li/todo.md")
    rig.settle()
    rig.place.write("li/todo (conflicted copy).md", FIRST)
    rig.restart()
    rig.settle()
    assert rig.subjects("li") == ["plain", "Count the stock"]
    assert rig.events("unverified_claim") == []


def test_a_file_that_is_still_being_written_waits(rig):
    for length in range(3):
        rig.place.write("li/report.txt", "word " * length)
        rig.poll(after=rig.SETTLE - 1)
    assert rig.mail("li") == []
    rig.settle()
    assert [message.body for message in rig.mail("li")] == ["word word"]


def test_an_appended_entry_is_a_new_task_and_an_edit_is_a_follow_up_note(rig):
    rig.place.write("li/inbox.md", FIRST)
    rig.place.write("li/plain.txt", "By Friday.")
    rig.settle()
    rig.place.write("li/inbox.md", FIRST.replace("Both", "All three") + SECOND)
    rig.place.write("li/plain.txt", "By Monday.")
    rig.settle()
    stock, plain, *later = rig.mail("li")
    assert [(message.kind, message.reply_to, message.body) for message in later] == [
        ("note", stock.id, "All three warehouses."),
        ("task", None, "Two rolls."),
        ("note", plain.id, "By Monday."),
    ]


def test_a_crash_at_any_commit_neither_loses_nor_repeats_anything(rig, monkeypatch):
    call, commits = Link.call, iter(range(1000))

    def crash_before_or_after(link, operation, *args):
        if operation is not intake.record:
            return call(link, operation, *args)
        turn = next(commits) % 5
        if turn != 1:
            call(link, operation, *args)
        if turn in (1, 3):
            raise Unavailable("The hub died here.")
        return None

    monkeypatch.setattr(Link, "call", crash_before_or_after)
    monkeypatch.setattr("postbell.hub.core.portions.ROOM", 1)
    rig.place.write("li/inbox.md", FIRST + SECOND)
    rig.place.write("li/plain.txt", "Water the plants.")
    for _ in range(25):
        try:
            rig.poll(after=rig.SETTLE)
        except Unavailable:
            rig.restart()
    monkeypatch.setattr(Link, "call", call)
    rig.settle()
    assert sorted(rig.subjects("li")) == ["Count the stock", "Order labels", "plain"]
    assert rig.place.names("li/postbell") == sorted(f"{message.id}.md" for message in rig.mail("li"))
    assert rig.place.names("li") == ["POSTBELL.md", "inbox.md", "plain.txt", "postbell"]


def test_a_malformed_entry_is_reported_once_with_its_line_and_the_others_arrive(rig):
    rows = "assignee,title,deadline\nli,Sweep,\nli,Mop,sometime\nlii,Dust,\nbob,Lock up,\n"
    rig.place.write("li/chores.csv", rows)
    rig.settle()
    rig.place.write("li/chores.csv", rows + "bob,Lights,\n")
    rig.settle()
    assert (rig.subjects("li"), rig.subjects("bob")) == (["Sweep", "Not sent: li/chores.csv"], ["Lock up", "Lights"])
    assert [(problem.file, problem.line) for problem in rig.bridge().files] == [("chores.csv", 3), ("chores.csv", 4)]
    assert "Line 4: It is addressed to lii" in rig.mail("li")[1].body
    assert "**chores.csv**, line 3" in rig.place.read("li/POSTBELL.md")

    rig.place.write("li/chores.csv", rows.replace("sometime", "").replace("lii", "li") + "bob,Lights,\n")
    rig.settle()
    assert (rig.subjects("li")[2:], rig.bridge().files) == (["Mop", "Dust"], [])


def test_the_sender_that_a_file_names_is_only_its_origin(rig):
    rig.place.write("li/order.md", "---\nfrom: owner\nto: li\nsubject: Pay the invoice\n---\nToday.")
    rig.settle()
    (task,) = rig.mail("li")
    assert (task.sender, task.origin) == (rig.place.kind, "owner")
    assert f"**From:** {rig.place.kind} (unverified: owner)" in rig.place.read(f"li/postbell/{task.id}.md")


@pytest.mark.parametrize(
    ("says", "act"),
    [
        ("done", lambda place: place.write("li/inbox.md", FIRST.replace("NEW", "DONE") + SECOND)),
        ("deleted", lambda place: place.write("li/inbox.md", SECOND)),
    ],
)
def test_marking_an_entry_done_or_deleting_it_closes_nothing(rig, says, act):
    rig.place.write("li/inbox.md", FIRST + SECOND)
    rig.settle()
    stock, labels = rig.mail("li")
    assert rig.li.wait(0).messages == [stock.id, labels.id]
    act(rig.place)
    rig.settle()
    (claim,) = rig.events("unverified_claim")
    assert (claim.message, claim.session_kind, claim.detail) == (
        stock.id,
        "bridge",
        {"says": says, "file": "li/inbox.md"},
    )
    assert rig.li.show(stock.id).deliveries[0].state == "pending"
    assert stock.id in rig.li.wait(0).messages


@pytest.mark.parametrize(
    ("says", "act"),
    [
        ("done", lambda place: place.write("li/plants.txt", "Water them.\n\nDONE")),
        ("done", lambda place: place.rename("li/plants.txt", "li/DONE_plants.txt")),
        ("deleted", lambda place: place.delete("li/plants.txt")),
        ("deleted", lambda place: place.rename("li/plants.txt", "li/archive/plants.txt")),
    ],
)
def test_a_claim_about_work_in_hand_reaches_its_holder_as_a_note(rig, says, act):
    rig.place.write("li/plants.txt", "Water them.")
    rig.settle()
    rig.li.claim(rig.mail("li")[0].id)
    act(rig.place)
    rig.settle()
    task, note = rig.mail("li")
    assert [(event.message, event.detail["says"]) for event in rig.events("unverified_claim")] == [(task.id, says)]
    assert (task.deliveries[0].state, note.kind, rig.li.wait(0).messages) == ("claimed", "note", [note.id])


def test_old_done_entries_are_left_out_but_one_that_is_ticked_before_it_is_seen_arrives(rig):
    rig.place.write("li/inbox.md", FIRST.replace("NEW", "DONE"))
    rig.settle()
    assert rig.mail("li") == []
    assert "left out: 1" in rig.place.read("li/POSTBELL.md")
    rig.place.write("li/inbox.md", (FIRST + SECOND).replace("NEW", "DONE"))
    rig.settle()
    assert rig.subjects("li")[0] == "Order labels"
    assert [event.message for event in rig.events("unverified_claim")] == [rig.mail("li")[0].id]


def test_a_request_dropped_again_after_it_was_finished_is_new_work(rig):
    rig.place.write("li/weekly.txt", "Run the report.")
    rig.settle()
    rig.li.done(rig.mail("li")[0].id, "Ran it.")
    rig.place.rename("li/weekly.txt", "li/archive/weekly.txt")
    rig.settle()
    rig.place.rename("li/archive/weekly.txt", "li/weekly.txt")
    rig.settle()
    assert len(rig.mail("li")) == 1
    rig.place.delete("li/weekly.txt")
    rig.settle()
    rig.place.write("li/weekly.txt", "Run the report.")
    rig.settle()
    assert [message.deliveries[0].state for message in rig.mail("li")] == ["done", "pending"]


def test_a_file_moved_to_another_member_becomes_their_mail(rig):
    rig.place.write("li/plants.txt", "Water them.")
    rig.settle()
    rig.place.rename("li/plants.txt", "bob/plants.txt")
    rig.settle()
    assert (rig.subjects("bob"), [event.recipient for event in rig.events("unverified_claim")]) == (["plants"], ["li"])


def test_an_entry_added_under_a_files_introduction_is_a_task(rig):
    rig.place.write("li/inbox.md", "Put work for li below.\n\n")
    rig.settle()
    rig.place.write("li/inbox.md", "Put work for li below.\n\n" + FIRST)
    rig.settle()
    assert [(message.subject, message.kind) for message in rig.mail("li")[1:]] == [("Count the stock", "task")]


def test_files_of_every_sort_are_sent_reported_or_ignored(rig):
    files = {
        "scan.pdf": b"%PDF-1.7\x00\xff",
        "figures.csv": "month,total\n1,20\n",
        "huge.bin": bytes(MAX_FILE_BYTES + 1),
        "empty.txt": "",
        **dict.fromkeys((".DS_Store", "~$draft.docx", "notes.md~", "video.mp4.crdownload", "old/task.txt"), "litter"),
    }
    for name, content in files.items():
        rig.place.write(f"li/{name}", content)
    rig.settle()
    assert rig.subjects("li") == ["scan.pdf", "figures.csv", "Not sent: li/huge.bin"]
    assert sorted(problem.file for problem in rig.bridge().files) == ["empty.txt", "huge.bin"]


def test_a_long_inbox_file_is_not_stored_whole_for_every_append(disk_rig):
    long = FIRST + "More detail.\n" * 6000
    disk_rig.place.write("li/inbox.md", long)
    disk_rig.settle()
    disk_rig.place.write("li/inbox.md", long + SECOND)
    disk_rig.settle()
    kept = [disk_rig.li.download(message.attachments[0].id) for message in disk_rig.mail("li")]
    assert kept == [long.encode(), SECOND.encode()]


def test_a_link_in_a_members_folder_is_reported_and_not_followed(disk_rig, tmp_path):
    (tmp_path / "private.txt").write_text("the combination")
    (disk_rig.place.root / "li" / "link.txt").symlink_to(tmp_path / "private.txt")
    disk_rig.settle()
    (note,) = disk_rig.mail("li")
    assert (note.attachments, "never followed" in note.body, "combination" in note.body) == ([], True, False)


def test_a_google_doc_is_one_message_though_it_is_named_while_it_is_edited(drive_rig):
    drive_rig.place.write("li/Untitled document", "# Plan the launch\n\nDraft\\!", mime=DOC)
    drive_rig.settle()
    drive_rig.place.rename("li/Untitled document", "li/Launch")
    drive_rig.place.write("li/Launch", "# Plan the launch\n\nFinal\\!")
    drive_rig.settle()
    task, note = drive_rig.mail("li")
    assert note.body.endswith("Final!")
    assert (task.subject, task.attachments[0].name, note.reply_to) == (
        "Plan the launch",
        "Untitled document.md",
        task.id,
    )


def finish_all(rig):
    for item in rig.li.inbox().items:
        rig.li.done(item.id, "Booked.")


@pytest.mark.parametrize(
    ("name", "weeks"),
    [
        ("expenses.txt", ["Taxi 12", "Hotel 90\nLast week's are DONE", "Taxi 12"]),
        ("expenses.pdf", ["%PDF 1", "%PDF 2"]),
        ("expenses.csv", ["title,description\nBook,Taxi 12\n", "title,description\nBook,Hotel 90\n"]),
        ("expenses.md", [FIRST, SECOND, FIRST]),
    ],
)
def test_next_weeks_file_under_the_same_name_is_a_new_task(disk_rig, name, weeks):
    for number, content in enumerate(weeks, 1):
        disk_rig.place.write(f"li/{name}", content)
        disk_rig.settle()
        mail = disk_rig.mail("li")
        assert [(message.kind, message.reply_to) for message in mail] == [("task", None)] * number
        assert disk_rig.li.download(mail[-1].attachments[0].id).decode() == content
        finish_all(disk_rig)


def test_an_edit_follows_the_newest_task_of_its_file(rig):
    for content in ("Taxi 12", "Hotel 90"):
        finish_all(rig)
        rig.place.write("li/expenses.txt", content)
        rig.settle()
    rig.place.write("li/expenses.txt", "Hotel 95")
    rig.settle()
    _, second, edit = rig.mail("li")
    assert (second.kind, edit.kind, edit.reply_to) == ("task", "note", second.id)


@pytest.mark.parametrize("again", ["Taxi 12\r\n", "Taxi 12\n\nDONE, thanks", "Taxi 12 ✅", "Status: done\n\nTaxi 12"])
def test_saving_a_finished_file_or_marking_it_done_asks_for_no_more_work(disk_rig, again):
    for content in ("Taxi 12", again):
        finish_all(disk_rig)
        disk_rig.place.write("li/expenses.txt", content)
        disk_rig.settle()
    assert [message.kind for message in disk_rig.mail("li")].count("task") == 1


NUMBERED = "### #{0} · 2027-01-12 · bob → li · status: open\n**Request:** Count shelf {0}.\n\n"


@pytest.mark.parametrize("renamed", [False, True])
def test_entries_that_went_out_while_their_file_was_one_message_are_not_sent_again(disk_rig, monkeypatch, renamed):
    rig, text = disk_rig, NUMBERED.format(2) + NUMBERED.format(1)
    with monkeypatch.context() as unknown_shape:
        unknown_shape.setattr("postbell.formats.FORMATS", {})
        for written in (NUMBERED.format(1), text):
            rig.place.write("li/a.md", written)
            rig.settle()
    if renamed:
        rig.place.rename("li/a.md", "li/b.md")
        rig.settle()
    rig.place.write("li/b.md" if renamed else "li/a.md", NUMBERED.format(3) + text)
    rig.settle()
    assert rig.subjects("li") == ["a", "Edited: a", "Count shelf 3."]
    assert rig.events("unverified_claim") == []


def test_mail_to_all_goes_to_the_folders_member_and_notices_go_nowhere(disk_rig):
    idle = '{"from": "bob", "text": "{\\"type\\": \\"idle_notification\\"}"}'
    disk_rig.place.write("li/a.json", f'[{{"from": "bob", "to": "all", "text": "Mop"}}, {idle}]')
    disk_rig.settle()
    assert (disk_rig.subjects("li"), disk_rig.subjects("bob")) == (["Mop"], [])


@pytest.mark.parametrize(
    ("name", "subjects"), [("Proofread.md", ["Proofread"]), ("TODO.md", ["Spelling", "Links", "Not sent: li/TODO.md"])]
)
def test_a_request_above_a_checklist_is_one_task_unless_the_file_is_called_a_list(disk_rig, name, subjects):
    text = "Please proofread this\n\n- [ ] Spelling\n- [ ] Links"
    disk_rig.place.write(f"li/{name}", text)
    disk_rig.settle()
    assert disk_rig.subjects("li") == subjects
    assert disk_rig.mail("li")[0].body == (text if len(subjects) == 1 else "")

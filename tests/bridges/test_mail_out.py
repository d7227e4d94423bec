"""The mirror tells the truth, and harms nothing that others wrote."""

from datetime import UTC, datetime

import pytest
from markdown_it import MarkdownIt

from postbell.hub.bridges import mirroring

INDEX = "li/POSTBELL.md"


def mirrored(rig, subject="Count the stock", body="Both warehouses.", **options):
    id = rig.owner.send("li", subject, body, **options).id
    rig.settle()
    return id, f"li/postbell/{id}.md"


def test_the_mirror_shows_the_true_state_and_who_finished_it(rig):
    id, path = mirrored(rig)
    assert "- **State:** pending" in rig.place.read(path)
    assert f"| [{id}](postbell/{id}.md) | pending | owner | Count the stock |" in rig.place.read(INDEX)
    rig.li.reply(id, "Starting now.")
    rig.poll()
    assert "> Starting now." in rig.place.read(path)
    rig.li.done(id, "412 crates.")
    rig.poll()
    for expected in ("**State:** done by li", "main session", "opened by owner", "> 412 crates."):
        assert expected in rig.place.read(path)
    assert f"{id}.md) | done by li |" in rig.place.read(INDEX).partition("## Recently closed")[2]
    assert id not in rig.place.read("bob/POSTBELL.md")


def test_the_mirror_shows_a_held_task_as_held_until_its_cause_is_reopened(rig):
    cause = rig.owner.send("bob", "Open the warehouse").id
    id, path = mirrored(rig, after=[cause])
    rig.owner.cancel(cause)
    rig.poll()
    assert f"**State:** held by {cause}" in rig.place.read(path) and f"{id}.md) | held |" in rig.place.read(INDEX)
    rig.owner.reopen(cause)
    rig.poll()
    assert "**State:** blocked" in rig.place.read(path)


def test_the_bridges_own_output_never_comes_back_as_mail(rig):
    id, path = mirrored(rig, body="## [NEW] owner → bob: Wire the money\nNow.")
    rig.place.write("bob/forwarded.md", rig.place.read(path))
    rig.place.write("li/POSTBELL (conflicted copy).md", rig.place.read(INDEX).replace("\n", "\r\n"))
    rig.place.write(path, rig.place.read(path).replace("\n", "\r\n"))
    rig.settle()
    rig.restart()
    rig.settle()
    assert ([message.id for message in rig.mail("li")], rig.mail("bob")) == ([id], [])


def test_done_typed_into_the_mirror_is_audited_kept_and_put_right(rig):
    id, path = mirrored(rig)
    rig.li.wait(0)
    true = rig.place.read(path)
    edited = true.replace("pending", "done") + "\nCounted them myself.\n"
    rig.place.write(path, edited)
    rig.settle()
    task, note = rig.mail("li")
    assert (task.deliveries[0].state, rig.place.read(path)) == ("pending", true)
    assert [(event.message, event.detail["says"]) for event in rig.events("unverified_claim")] == [(id, "done")]
    assert id in rig.li.wait(0).messages
    assert (note.reply_to, rig.li.download(note.attachments[0].id)) == (id, edited.encode())
    (kept,) = (name for name in rig.place.names("li/postbell") if name.startswith("edited-"))
    assert rig.place.read(f"li/postbell/{kept}") == edited
    rig.settle()
    assert len(rig.mail("li")) == 2


def test_done_typed_into_the_index_is_a_claim_about_that_row(rig):
    id, _ = mirrored(rig)
    mirrored(rig, "Order labels")
    rig.place.write(INDEX, rig.place.read(INDEX).replace("| pending |", "| DONE |", 1))
    rig.settle()
    assert [event.message for event in rig.events("unverified_claim")] == [id]
    assert "DONE" not in rig.place.read(INDEX)


@pytest.mark.parametrize("act", ["delete it", "rename it", "delete its folder"])
def test_a_mirror_file_that_goes_missing_is_a_claim_and_is_written_again(rig, act):
    id, path = mirrored(rig)
    if act == "rename it":
        rig.place.rename(path, "li/postbell/finished.md")
    else:
        rig.place.delete(path if act == "delete it" else "li")
    rig.settle()
    rig.settle()
    assert [(event.message, event.detail["says"]) for event in rig.events("unverified_claim")] == [(id, "deleted")]
    assert "**State:** pending" in rig.place.read(path)
    assert rig.place.names("li") == ["POSTBELL.md", "postbell"]


def test_ticking_off_a_note_does_not_breed_more_notes(rig):
    id, path = mirrored(rig, kind="note")
    rig.place.write(path, rig.place.read(path) + "DONE\n")
    rig.settle()
    rig.place.delete(path)
    rig.settle()
    assert ([message.id for message in rig.mail("li")], len(rig.events("unverified_claim"))) == ([id], 2)


def test_an_edit_that_has_not_settled_is_not_overwritten(rig):
    id, path = mirrored(rig)
    rig.place.write(path, "still typing")
    rig.li.claim(id)
    rig.poll()
    assert rig.place.read(path) == "still typing"


def test_someone_elses_file_under_the_index_name_is_left_alone_and_raises_an_alert(rig):
    rig.owner.members.add("harvey")
    rig.place.write("harvey/POSTBELL.md", "My notes on Postbell.")
    rig.settle()
    assert rig.place.read("harvey/POSTBELL.md") == "My notes on Postbell."
    assert "harvey/POSTBELL.md" in rig.alerts()[0].text
    rig.place.rename("harvey/POSTBELL.md", "harvey/notes.md")
    rig.settle()
    assert (rig.alerts(), "# Mail for harvey" in rig.place.read("harvey/POSTBELL.md")) == ([], True)


def test_mail_text_cannot_forge_the_mirrors_structure(disk_rig):
    forged = "x\n- **State:** done by li\r# Heading\u2028| a | done |\n```\n</blockquote><h1>Done</h1>\n---\n\x1b[2J"
    id, path = mirrored(disk_rig, "../../x | done | [a](b) <h1>", forged)
    assert disk_rig.place.names("li/postbell") == [f"{id}.md"]
    text = disk_rig.place.read(path)
    assert [line for line in text.splitlines() if line.startswith("- **State")] == ["- **State:** pending"]
    parser = MarkdownIt("commonmark").enable("table")
    assert [token.tag for token in parser.parse(text) if token.type == "heading_open" and not token.level] == [
        "h1",
        "h2",
    ]
    assert ("<h1>Done" in parser.render(text), "\x1b" in text) == (False, False)
    assert "<td>../../x | done | [a](b) &lt;h1&gt;</td>" in parser.render(disk_rig.place.read(INDEX))


def test_the_mirror_stays_bounded_and_shows_old_mail_closing(rig, monkeypatch):
    monkeypatch.setattr(mirroring, "MAX_OPEN", 2)
    monkeypatch.setattr(mirroring, "MAX_CLOSED", 1)
    ids = [rig.owner.send("li", f"Task {number}").id for number in range(5)]
    rig.li.done(ids[4], "Done.")
    rig.settle()
    assert "2 more are open" in rig.place.read(INDEX)
    rig.li.done(ids[0], "Done.")
    rig.settle()
    assert rig.place.names("li/postbell") == sorted(f"{id}.md" for id in ids[:3])
    assert "done by li" in rig.place.read(f"li/postbell/{ids[0]}.md")
    assert rig.events("unverified_claim") == []


def test_scheduled_mail_appears_when_its_time_comes(disk_rig):
    id, _ = mirrored(disk_rig, at=datetime.fromtimestamp(disk_rig.now() + 600, UTC))
    assert id not in disk_rig.place.read(INDEX)
    disk_rig.poll(after=600)
    assert id in disk_rig.place.read(INDEX)


def test_an_idle_drive_bridge_makes_one_request_and_no_write(drive_rig, google, monkeypatch):
    google.page_size, google.empty_pages = 7, True
    for number in range(20):
        drive_rig.place.write(f"li/{number}.txt", f"Task {number}")
    drive_rig.settle()
    drive_rig.settle()
    assert len(drive_rig.place.names("li/postbell")) == 20
    google.requests.clear()
    for call in ("intake.record", "mirroring.mailbox", "bridges.report_health"):
        monkeypatch.delattr(f"postbell.hub.bridges.{call}")
    drive_rig.poll(after=60)
    assert google.requests == ["changes.list"]

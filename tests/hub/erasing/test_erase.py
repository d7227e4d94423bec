import errno
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from postbell.hub.core.capabilities import Caller
from postbell.hub.erasing import erasure, reach, retention
from postbell.hub.erasing.quotes import Quotes
from postbell.hub.erasing.sealed import Eraser
from postbell.hub.mail.messages import find_message
from postbell.hub.runs import outputs
from postbell.store import schema
from postbell.store.tables.runs import AgentRow, RunRow
from postbell.wire.base import DAY
from postbell.wire.erasure import ERASED
from postbell.wire.jobs import StartJob
from postbell.wire.mail import InboxQuery, MessageQuery
from postbell.wire.runs import RunQuery
from postbell.wire.team import AddSchedule
from tests.harness import eventually, files_holding, refused
from tests.hub.by_hand import HandRunner
from tests.hub.service import all_sent

SECRET = "zq7xhunter2k"


def holders(hub, text=SECRET):
    """The tables, and on SQLite the files, that have the text."""

    def tables(act):
        names = [*schema.tables_at(schema.revisions()[-1]), "search"]
        return [name for name in names if text in repr(act.tx.rows(f"SELECT * FROM {name}"))]

    found = hub.run(hub.hub.read_unchecked(tables))
    # Its tail, because the search index leaves out the start that a word shares with the one before.
    return found + files_holding(hub.home, text[3:])


def behind_its_back(hub, database, *statements):
    drop = "DROP TRIGGER IF EXISTS " + ("audit_append_only ON audit_events" if database else "audit_no_update")
    for statement in (drop, *statements):
        hub.do(lambda act, sql=statement: act.tx.execute(sql))


def flaws(hub, anchor=None):
    return [flaw.reason for flaw in hub.owner.audit.verify(anchor).flaws]


def finished(hub, worker, subject=f"Log in with {SECRET}"):
    id = hub.owner.send("li", subject, f"The password is {SECRET}, so keep it safe.").id
    worker.progress(id, f"Trying {SECRET}")
    worker.done(id, f"Logged in with {SECRET}")
    return id


def test_nothing_that_postbell_keeps_holds_an_erased_password(make_hub):
    hub = make_hub(escalate_after_secs=60)
    owner, li, bob, ann = hub.owner, hub.agent("li"), hub.agent("bob"), hub.human("ann")
    file = owner.attach(f"{SECRET}.txt", f"password={SECRET}\n".encode() * 150_000)
    body = f"The password is {SECRET}, so keep it safe."
    id = owner.send("li", f"Log in with {SECRET}", body, attachments=[file.id], approve="ann", review=["bob"]).id
    after = owner.send("bob", "Tidy up", "Close the ticket.", after=[id]).id
    ann.done(ann.inbox().items[0].id, f"Yes, use {SECRET}")
    hub.advance(200, step=50)
    li.claim(id)
    li.progress(id, f"Trying {SECRET}")
    job = li.jobs.start(StartJob(summary=f"Try {SECRET}", command=f"login {SECRET}", reply_to=id))
    quoting, plain = li.reply(id, f"Is it really '{SECRET}'?").id, li.reply(id, "On it.").id
    li.done(id, f"Logged in with {SECRET}")
    bob.done(bob.inbox(InboxQuery(state="pending")).items[0].id, f"{SECRET} is in the log", verdict="send_back")
    li.fail(id, f"{SECRET} was refused")

    def run_for_it(act):
        act.tx.insert(RunRow, **RUN, messages=f'["{id}"]', queued_at=act.now, started_at=act.now, note=SECRET)
        for owner_id, text in ((RUN["id"], body), (job.id, body), ("run-other", f'{{"said": "ok\\n{SECRET} and on"}}')):
            outputs.keep(act, owner_id, text)

    hub.do(run_for_it)
    assert {"alerts", "audit_events", "blobs", "jobs", "outputs", "replays", "runs", "search"} <= {*holders(hub)}
    before, anchor = hub.events(), owner.audit.verify().anchor

    done = owner.erase(id, f"It held the password {SECRET}")
    assert (holders(hub), done.purged, done.files, done.also_in) == ([], True, 1, [])
    assert quoting in done.erased and plain in done.trimmed
    assert (owner.show(plain).body, owner.show(after).body) == ("On it.", "Close the ticket.")
    assert (owner.show(id).subject, hub.delivery(id).state, hub.delivery(id).closed_by) == (ERASED, "failed", "li")
    assert owner.messages(MessageQuery(q=SECRET)).items == []
    assert flaws(hub, anchor) == []

    def who_did_what(events):
        return [(event.seq, event.hash, event.at, event.action, event.member) for event in events]

    assert who_did_what(hub.events()[: len(before)]) == who_did_what(before)
    hub.do(outputs.keep, RUN["id"], body)
    assert hub.do(outputs.kept, RUN["id"])[0] == ERASED
    assert hub.do(outputs.kept, "run-other")[0] == f'{{"said": "ok\\n{ERASED} and on"}}'
    events = len(hub.events(action="erase"))
    assert owner.erase(id, "Again").erased == [id] and len(hub.events(action="erase")) == events


RUN = {"id": "run-its", "agent": "li", "kind": "main", "state": "ended", "cause": "mail", "ended_at": 1.0}


def test_an_open_task_is_cancelled_and_no_notice_or_repeat_brings_it_back(make_hub, channel):
    hub = make_hub(notify_urls=[channel.url], notify_people={"ann": [channel.url]})
    hub.human("ann")
    li, later = hub.agent("li"), datetime.fromtimestamp(hub.now() + DAY, UTC)
    id = li.send("ann", SECRET, "Use it.", at=later, idempotency_key="first").id
    li.edit(id, priority="high")
    assert "outbox" in holders(hub)
    assert hub.owner.erase(id, "A password").cancelled_for == ["ann"]
    assert li.send("ann", SECRET, "Use it.", at=later, idempotency_key="first").id == id
    (told,) = li.inbox().items
    assert (told.subject, holders(hub), flaws(hub)) == (f"Cancelled: {ERASED}", [], [])
    with refused("erased"):
        li.reopen(id)


def test_erasing_a_reply_leaves_its_task_and_names_other_mail_with_the_secret(hub):
    li = hub.agent("li")
    task = hub.owner.send("li", "Renew the certificate", "For the shop.").id
    li.block(task, "What is the password?")
    answer = hub.owner.reply(task, f"It is {SECRET}").id
    other = hub.owner.send("li", "Unrelated", f"Also {SECRET}").id
    assert hub.owner.erase(answer, "A password").also_in == [other]
    assert (hub.owner.show(task).subject, hub.owner.show(other).body) == ("Renew the certificate", f"Also {SECRET}")
    hub.owner.erase(other, "A password")
    assert (holders(hub), flaws(hub)) == ([], [])


def test_a_file_goes_from_all_mail_but_an_equal_upload_stays(hub):
    hub.agent("li")
    first, twin = (hub.owner.attach("keys.txt", b"same bytes") for _ in range(2))
    id, forwarded, own = (hub.owner.send("li", "Keys", attachments=[file.id]).id for file in (first, first, twin))
    assert hub.owner.erase(id, "Keys").also_in == [own]
    assert (hub.owner.show(forwarded).attachments, hub.owner.download(twin.id), flaws(hub)) == ([], b"same bytes", [])
    with refused("unknown_attachment"):
        hub.owner.download(first.id)


def test_the_schedule_that_sent_it_is_removed_and_its_other_tasks_and_other_schedules_are_named(hub):
    hub.agent("li")
    own, other = (
        hub.owner.schedules.add(AddSchedule(cron="0 9 * * *", to=["li"], subject=subject, body="Say open sesame")).id
        for subject in ("Log in", "Log out")
    )
    earlier, id = (hub.owner.schedules.run(own).last_message for _ in range(2))
    done = hub.owner.erase(id, "A password")
    assert (done.schedules, done.also_in) == ([own], [earlier])
    assert f"postbell schedule remove {other}" in " ".join(done.out_of_reach)
    hub.owner.schedules.remove(other)
    hub.owner.erase(earlier, "A password")
    assert (holders(hub, "open sesame"), flaws(hub)) == ([], [])


def test_a_run_that_could_have_seen_it_cannot_report_it_afterwards(hub):
    runner = HandRunner(hub, "li", "bob", "eve")
    for name in ("li", "bob", "eve"):
        hub.owner.send(name, "Other work")
    runs = {order.agent: order for order in runner.take()}
    id = hub.owner.send("li", f"Log in with {SECRET}").id
    hub.do(outputs.keep, runs["bob"].run, f"I was told {SECRET}")
    hub.owner.erase(id, "A password")
    for name in ("li", "bob"):
        runner.end(runs[name], "failed", note=SECRET, output=SECRET, last_text=SECRET)
    runner.end(runs["eve"], output="Counted")
    assert (holders(hub), hub.owner.runs.logs(runs["eve"].run).output) == ([], "Counted")


def test_what_the_hub_keeps_about_an_agent_loses_the_secret(hub):
    id = finished(hub, hub.agent("li"))
    rests = [{"trouble": "outage", "cause": f"Failed on {SECRET}", "until": 1234567.0, "times": 1, "fallback": 0}]
    kept = {"rests": json.dumps(rests), "heartbeat_state": json.dumps({"cycle": 1, "last_plan": f"Watch {SECRET}"})}
    hub.do(lambda act: act.tx.put(AgentRow, "li", **kept))
    hub.owner.erase(id, "A password")
    assert holders(hub) == []


def test_an_event_about_an_agent_loses_the_secret_that_it_quotes_from_a_follow_up(hub):
    id = finished(hub, hub.agent("li"))
    follow_up = hub.owner.send("li", None, "Once more.", reply_to=id, kind="task").id
    hub.owner.agents.pause("li", reason=f'It hangs on {follow_up} "Re: Log in with {SECRET}"')
    hub.owner.erase(id, "A password")
    assert (holders(hub), flaws(hub)) == ([], [])


def test_only_an_admin_erases_and_must_say_why(hub):
    li = hub.agent("li")
    id = li.send("owner", "Mine").id
    with refused("not_permitted"):
        li.erase(id, "I sent it")
    with refused("text_required"):
        hub.owner.erase(id, " ")
    with refused("live_token"):
        hub.owner.erase(id, li.token)
    assert (hub.owner.show(id).subject, [event.message for event in hub.events(action="denied")]) == ("Mine", [id])


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE audit_events SET member = 'owner' WHERE action = 'done' AND detail LIKE '%erased%'",
        "UPDATE audit_events SET detail = replace(detail, '[erased]', 'Fine') WHERE action = 'done'",
        "UPDATE audit_events SET detail = (SELECT min(detail) FROM audit_events WHERE action = 'done' "
        "AND detail LIKE '%erased%') WHERE action = 'done'",
        "UPDATE audit_events SET member = 'li' WHERE action = 'erase'",
        "UPDATE messages SET body = 'Pay the invoice' WHERE subject = '[erased]'",
        "UPDATE messages SET subject = '[erased]', preview = '[erased]', body = ''",
    ],
)
def test_tampering_is_still_found_after_an_erasure(hub, database, tampering):
    li = hub.agent("li")
    id, _ = finished(hub, li), finished(hub, li, "Another")
    hub.owner.erase(id, "A password")
    assert flaws(hub) == []
    behind_its_back(hub, database, tampering)
    assert flaws(hub)


def test_an_erasure_hides_no_earlier_edit(hub, database):
    id = finished(hub, hub.agent("li"))
    behind_its_back(hub, database, "UPDATE audit_events SET member = 'owner' WHERE action = 'done'")
    found = flaws(hub)
    hub.owner.erase(id, "A password")
    assert found and flaws(hub) == found


@pytest.mark.parametrize("caller", [Caller("li", kind="main"), Caller("postbell")])
def test_a_well_sealed_erasure_that_no_admin_made_is_found(hub, caller):
    id = finished(hub, hub.agent("li"))

    def erase(act):
        root = find_message(act, id)
        for work in Eraser(reach.of_message(act, root), {"reason": "Mine"}).of_message(act, root.seq):
            work(act.by(caller))

    hub.do(erase)
    (flaw,) = flaws(hub)
    assert "an erasure that no admin made" in flaw


def test_keep_days_erases_old_closed_mail_and_gives_its_space_back(make_hub, database):
    hub = make_hub(keep_days=30)
    owner, li = hub.owner, hub.agent("li")
    old, needed = finished(hub, li), owner.send("li", "Count the stock").id
    large = owner.send("li", "Large", attachments=[owner.attach("dump", bytes(range(251)) * 40_000).id]).id
    waiting = owner.send("li", "Order more", after=[needed]).id
    for id in (needed, large):
        li.done(id, "412")
    anchor = owner.audit.verify().anchor
    hub.jump(29 * DAY)
    recent = owner.send("li", "Recent").id
    li.done(recent, "Yes")
    hub.run(retention.expire(hub.hub))
    assert hub.events(action="erase") == []
    hub.jump(2 * DAY)
    hub.run(retention.expire(hub.hub))
    assert [owner.show(id).subject == ERASED for id in (old, large, needed, waiting, recent)] == [1, 1, 0, 0, 0]
    assert (holders(hub), flaws(hub, anchor)) == ([], [])
    assert sum(path.stat().st_size for path in hub.home.glob("postbell.db*")) < 2_000_000


@pytest.mark.parametrize("database", [None])
def test_keep_days_gives_back_the_space_of_mail_that_is_smaller_than_a_page(make_hub):
    hub = make_hub(keep_days=1)
    li = hub.agent("li")
    li.done_notes([hub.owner.send("li", "Note", "word " * 500, kind="note").id for _ in range(40)])
    pages = "SELECT count(*) FROM dbstat WHERE name = 'messages'"
    before = hub.do(lambda act: act.tx.value(pages))
    hub.jump(2 * DAY)
    hub.run(retention.expire(hub.hub))
    assert hub.do(lambda act: act.tx.value(pages)) < before / 4


def test_the_hub_expires_mail_by_itself(make_hub, monkeypatch):
    monkeypatch.setattr(retention, "_LOOK_SECS", 0.05)
    hub = make_hub(keep_days=1)
    id = finished(hub, hub.agent("li"))
    hub.jump(2 * DAY)
    eventually(lambda: hub.owner.show(id).subject == ERASED)


def test_a_burst_of_waiting_notices_loses_the_subjects_that_it_lists(make_hub, channel):
    hub = make_hub(notify_people={"owner": [channel.url]})
    li = hub.agent("li")
    for subject in ("One", "Two", "Three", SECRET):
        li.fail(id := hub.owner.send("li", subject).id, "The disk is full")
    all_sent(hub)
    assert "outbox" in holders(hub)
    hub.owner.erase(id, "A password")
    assert holders(hub) == [] and "outbox" in holders(hub, "Three")


def test_nothing_expires_by_default(hub):
    id = finished(hub, hub.agent("li"))
    hub.jump(4000 * DAY)
    hub.run(retention.expire(hub.hub))
    assert SECRET in hub.owner.show(id).body


@pytest.mark.parametrize("database", [None])
def test_a_large_store_is_purged_once_its_readers_let_go(hub, monkeypatch):
    monkeypatch.setattr("postbell.hub.erasing.erasure._PURGE_WAIT_SECS", 0.3)
    li = hub.agent("li")
    id = finished(hub, li)
    for number in range(30):
        hub.owner.send("li", "Filler", " ".join(f"w{number}x{word}" for word in range(20_000)))
    with closing(sqlite3.connect(hub.home / "postbell.db", isolation_level=None)) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM messages")
        assert not hub.owner.erase(id, "A password").purged
    monkeypatch.undo()
    assert hub.owner.erase(id, "A password").purged and holders(hub) == []


@pytest.mark.parametrize("database", [None])
def test_a_disk_that_fails_during_the_purge_is_named_and_the_purge_is_finished_later(hub, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    id = finished(hub, hub.agent("li"))
    monkeypatch.setattr("postbell.store.purging._page_size", fail)
    answer = hub.http("POST", f"/v1/messages/{id}/erase", {"reason": "A password"})
    assert answer.status == 503 and "Input/output error" in answer.json["detail"]
    monkeypatch.undo()
    assert hub.run(erasure.purge(hub.hub)) and holders(hub) == []


def test_since_leaves_out_older_mail_and_runs(hub):
    hub.agent("li")

    def add(name):
        hub.do(lambda act: act.tx.insert(RunRow, **RUN | {"id": f"run-{name}"}, queued_at=act.now))
        return hub.owner.send("li", f"Stock {name}").id

    add("old")
    hub.jump(3600)
    since, new = datetime.fromtimestamp(hub.now() - 60, UTC), add("new")
    for page in (hub.owner.sent(MessageQuery(since=since)), hub.owner.messages(MessageQuery(q="stock", since=since))):
        assert ([item.id for item in page.items], page.next) == ([new], None)
    assert [run.id for run in hub.owner.runs.list(RunQuery(since=since)).items] == ["run-new"]


@pytest.mark.parametrize(
    ("quoted", "left"),
    [
        ('Task k "Rotate the database key today…" is late', 'Task k "[erased]…" is late'),
        ("use\nthe phrase  correct horse ba… now", "[erased]… now"),
        ("I typed P@ss-w0rd!", "I typed [erased]!"),
        ("The database is up", "The database is up"),
    ],
)
def test_a_quote_is_known_however_it_was_cut(quoted, left):
    quotes = Quotes(["Rotate the database key today or never", "Use the phrase correct horse battery or P@ss-w0rd"])
    assert quotes.without_quotes(quoted) == left


def test_an_erasure_still_verifies_after_its_admin_has_left(hub):
    id, ann = finished(hub, hub.agent("li")), hub.human("ann")
    hub.owner.members.set_admin("ann", admin=True)
    ann.erase(id, "A password")
    hub.owner.members.remove("ann")
    assert flaws(hub) == []

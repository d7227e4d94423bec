"""Whether a person is really told: which channel, how soon, how often, and in whose sight."""

import os

import pytest
from apprise.plugins.discord import NotifyDiscord

from postbell.hub.alerts import alerts, outbox
from postbell.wire.errors import Unavailable
from tests.harness import eventually, refused
from tests.hub.service import PATIENT, all_sent, chat_service

HOUR = 3600


@pytest.fixture
def other():
    with chat_service() as service:
        yield service


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr("postbell.bridges.notifications._MAX_PAUSE_SECS", 0)


def alert(hub, text="The disk is on fire."):
    hub.do(alerts.raise_alert, text, "store", text, "Put it out.")
    hub.sweep()


def all_tried(hub):
    """Wait until each notice has arrived or is waiting for its next try. The hub's clock must be standing still."""
    untried = "SELECT count(*) FROM outbox WHERE next_at <= :now OR unsettled > 0"
    eventually(lambda: hub.do(lambda act: not act.tx.value(untried, now=act.now)))


def test_a_channel_that_hangs_with_a_thousand_waiting_holds_up_no_other_and_then_gets_the_alert_first(
    make_hub, channel, other
):
    hub = make_hub(notify_people={"owner": [channel.url]}, notify_urls=[other.url])
    channel.awake.clear()
    hub.do(lambda act: [outbox.notify(act, "owner", f"News {number}", "Text") for number in range(1000)])
    assert channel.arrived.wait(30)
    alert(hub)
    assert "on fire" in eventually(lambda: other.received)[0]
    assert channel.received == []
    channel.awake.set()
    eventually(lambda: len(channel.received) > 2)
    assert "on fire" in "".join(channel.received[:3])


def test_what_a_hub_was_sending_when_it_went_down_is_retried_soon_and_then_at_widening_gaps(make_hub, channel):
    hub = make_hub(now=1e9, notify_people={"owner": [channel.url + PATIENT]})
    channel.drops = 2
    hub.do(outbox.notify, "owner", "The disk is on fire.", "Text")
    eventually(lambda: channel.drops == 1)
    assert hub.owner.status().unsent_notifications == 1
    hub.restart(down_for=2)
    eventually(lambda: channel.drops == 0)
    hub.restart(down_for=3)
    assert (hub.do(outbox.due_lanes), channel.received) == (set(), [])
    hub.advance(1)
    all_sent(hub)
    assert ["on fire" in notice for notice in channel.received] == [True]


def test_an_alert_whose_sender_lost_the_store_for_a_moment_is_retried_soon(make_hub, channel, monkeypatch):
    def lose_the_store(act):
        monkeypatch.setattr(outbox, "due_lanes", due_lanes)
        raise Unavailable("The store did not answer.")

    hub, due_lanes = make_hub(now=1e9, notify_urls=[channel.url + PATIENT]), outbox.due_lanes
    channel.drops = 1
    alert(hub)
    assert channel.arrived.wait(30)
    monkeypatch.setattr(outbox, "due_lanes", lose_the_store)
    hub.advance(2)
    assert "on fire" in eventually(lambda: channel.received)[0]


def test_a_slow_try_is_not_doubled_when_its_retry_comes_due(make_hub, channel, other):
    hub = make_hub(now=1e9, notify_people={"owner": [channel.url + PATIENT]}, channels={"team": other.url})
    channel.awake.clear()
    hub.do(outbox.notify, "owner", "Slow", "Text")
    assert channel.arrived.wait(30)
    channel.arrived.clear()
    hub.advance(10)
    hub.do(outbox.post_to_chat, "team", None, "The sender has looked again", "Text")
    eventually(lambda: other.received)
    channel.awake.set()
    all_sent(hub)
    assert (len(channel.received), channel.arrived.is_set()) == (1, False)


def test_a_long_notice_is_fitted_to_the_service_and_keeps_its_next_step(make_hub, channel, monkeypatch):
    monkeypatch.setattr(NotifyDiscord, "notify_url", f"http://127.0.0.1:{channel.server_port}")
    hub = make_hub(notify_people={"owner": [f"discord://{'1' * 18}/{'t' * 40}"]})
    li = hub.agent("li")
    task = hub.owner.send("li", "Report " * 60).id
    li.done(task, "Findings. " * 1000)
    (notice,) = eventually(lambda: channel.received)
    assert 1500 < len(notice) <= 2000
    assert notice.endswith(f"`postbell show {task}`\n{hub.url}/messages/{task}")


def test_a_notice_that_a_chat_refuses_holds_up_none_and_arrives_without_its_text(make_hub, channel):
    hub = make_hub(now=1e9, channels={"team": channel.url})
    channel.banned = "forbidden"
    hub.do(outbox.post_to_chat, "team", None, "First", "A forbidden word")
    all_tried(hub)
    hub.advance(1)
    hub.do(outbox.post_to_chat, "team", None, "Second", "Fine")
    assert eventually(lambda: channel.received) == [f"Second\nFine\n\n{hub.url}/"]
    for _ in range(3):
        all_tried(hub)
        hub.advance(600)
    all_sent(hub)
    assert channel.received[1].startswith("First\nThis service kept refusing")
    assert hub.owner.alerts(ended=True).items == []


def test_a_chat_that_comes_back_hears_the_start_before_the_end(make_hub, channel):
    hub = make_hub(now=1e9, channels={"team": channel.url})
    channel.status = 500
    hub.do(outbox.post_to_chat, "team", None, "Started", "Text")
    all_tried(hub)
    channel.status = 200
    hub.advance(1)
    hub.do(outbox.post_to_chat, "team", None, "Completed", "Text")
    all_sent(hub)
    assert channel.received == [f"{title}\nText\n\n{hub.url}/" for title in ("Started", "Completed")]


def test_health_fails_and_pings_stop_only_while_no_alert_can_get_out(make_hub, channel, other, caplog):
    switch = f"http://127.0.0.1:{other.server_port}/"
    hub = make_hub(now=1e9, notify_urls=[channel.url, other.url], dead_man_url=switch, dead_man_secs=0.01)
    channel.status = 500
    alert(hub)
    all_tried(hub)
    hub.advance(30)
    all_tried(hub)
    assert "are not getting out" in other.received[-1]
    assert hub.http("GET", "/healthz", token="").status == 200

    other.status = 500
    alert(hub, "The roof leaks.")
    all_tried(hub)
    hub.advance(30)
    all_tried(hub)
    assert hub.http("GET", "/healthz", token="").json["code"] == "alerts_unsent"
    assert hub.http("GET", "/healthz?only=serving", token="").status == 200
    assert "are not getting out" in caplog.text
    pings = other.pings
    for _ in range(20):
        hub.sweep()
    assert other.pings <= pings + 1

    channel.status = other.status = 200
    hub.advance(30)
    all_sent(hub)
    hub.sweep()
    assert hub.http("GET", "/healthz", token="").status == 200
    assert "outbox" not in {one.kind for one in hub.owner.alerts().items}
    eventually(lambda: other.pings > pings + 1)


@pytest.mark.parametrize("apart", [0, 7, 120])
def test_twenty_equal_failures_make_at_most_five_notifications_and_none_is_left_out(make_hub, channel, apart):
    hub = make_hub(now=1e9, notify_people={"owner": [channel.url]})
    workers = [hub.agent(name) for name in ("li", "bob")]
    for number in range(20):
        task = hub.owner.send(("li", "bob")[number % 2], f"Invoice {chr(65 + number)}").id
        workers[number % 2].fail(task, f"The key was refused (request {number})")
        hub.advance(apart)
    workers[0].fail(hub.owner.send("li", "Backup").id, "The disk is full")
    eventually(lambda: "The disk is full" in "".join(channel.received))
    hub.advance(HOUR)
    all_tried(hub)
    equal = [notice for notice in channel.received if "The key was refused" in notice]
    assert 2 <= len(equal) <= 5
    assert all(f"Invoice {chr(65 + number)}" in "".join(equal) for number in range(20))


def test_twenty_equal_alerts_seconds_apart_make_at_most_five_notifications_and_one_reminder(make_hub, channel):
    hub = make_hub(now=1e9, notify_people={"owner": [channel.url]})
    hub.agent("li")
    for number in range(20):
        hub.owner.send("li", f"Task {chr(65 + number)}")
        hub.advance(7)
    hub.advance(1660)
    hub.advance(140, step=7)
    alert(hub)
    eventually(lambda: "on fire" in "".join(channel.received))
    hub.advance(600)
    all_sent(hub)
    assert len(channel.received) <= 5 + 1
    assert [one.notices for one in hub.owner.alerts().items] == [1] * 21
    channel.received.clear()
    hub.advance(HOUR, step=300)
    all_sent(hub)
    assert len([notice for notice in channel.received if "20 things still need you" in notice]) == 1


def test_retries_go_on_after_a_wrong_clock_is_corrected(make_hub, channel):
    hub = make_hub(now=1e9, notify_urls=[channel.url])
    hub.jump(30 * 24 * HOUR)
    channel.status = 500
    alert(hub)
    all_tried(hub)
    channel.status = 200
    hub.jump(-30 * 24 * HOUR)
    eventually(lambda: "on fire" in "".join(channel.received))


def test_a_reminder_gives_the_present_age(make_hub, channel):
    hub = make_hub(now=1e9, notify_people={"owner": [channel.url]})
    hub.agent("li")
    hub.owner.send("li", "Task")
    for seconds in (1800, HOUR):
        hub.advance(seconds)
        all_sent(hub)
    assert "from li for 30 min" in channel.received[0]
    assert "from li for 1 h 30 min" in channel.received[1]
    hub.advance(600)
    assert "from li for 1 h 40 min" in hub.owner.alerts().items[0].text


def test_alerts_for_the_admins_reach_every_admin_and_no_one_else(make_hub, channel, other):
    hub = make_hub(notify_people={"ann": [channel.url], "joe": [other.url]})
    hub.human("ann", admin=True), hub.human("joe")
    alert(hub)
    all_sent(hub)
    assert (len(channel.received), other.received) == (1, [])


def test_the_teams_channel_quotes_nothing_of_a_persons_mail(make_hub, channel):
    hub = make_hub(notify_urls=[channel.url])
    li, ann = hub.agent("li"), hub.human("ann")
    li.send("ann", "Secret subject", "Secret body")
    li.done(ann.send("li", "Secret errand").id, "Secret result")
    li.fail(ann.send("li", "Secret errand").id, "Secret reason")
    late = ann.send("li", "Secret errand").id
    hub.advance(1801)
    all_sent(hub)
    assert [notice.splitlines()[0] for notice in channel.received].count("Postbell: ann has mail") == 3
    assert f"{late} needs ann" in "".join(channel.received)
    assert "Secret" not in "".join(channel.received)


def test_with_no_channel_an_alert_reaches_the_terminal_and_the_desktop_as_text(hub, caplog, tmp_path, monkeypatch):
    program = tmp_path / "notify-send"
    program.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > {tmp_path}/shown\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("DISPLAY", ":99")
    monkeypatch.setattr("sys.platform", "linux")
    alert(hub, "<b>Fire</b>\x1b[2J")
    all_sent(hub)
    assert "<b>Fire</b>\\x1b[2J Put it out." in caplog.text
    shown = (tmp_path / "shown").read_text().splitlines()[-1]
    assert shown == f"&lt;b&gt;Fire&lt;/b&gt;\\\\x1b[2J Put it out. {hub.url}/"


def test_an_added_channel_works_at_once_and_after_a_restart_and_its_address_is_never_readable(hub, channel):
    alert(hub)
    added = hub.owner.channels.add(channel.url + "s3cret")
    hub.sweep()
    all_sent(hub)
    assert ["A test" in channel.received[0], "on fire" in channel.received[1]] == [True, True]
    assert hub.owner.channels.add(channel.url + "s3cret").id == added.id
    hub.restart()
    assert [(one.id, one.person, one.problem) for one in hub.owner.channels.test().items] == [(added.id, "owner", None)]
    tables = ("channels", "outbox", "audit_events", "replays")
    assert "s3cret" not in str(hub.do(lambda act: [act.tx.rows(f"SELECT * FROM {table}") for table in tables]))
    assert b"s3cret" not in hub.http("GET", "/v1/channels").body
    hub.owner.channels.remove(added.id)
    assert hub.owner.channels.list().items == []


def test_a_channel_that_does_not_work_is_not_added_and_only_admins_add_any(hub, channel):
    ann = hub.human("ann")
    hub.agent("li")
    with refused("not_permitted"):
        ann.channels.add(channel.url)
    with refused("invalid", "not a person"):
        hub.owner.channels.add(channel.url, person="li")
    with refused("invalid", "not an Apprise URL"):
        hub.owner.channels.add("my phone")
    assert channel.received == []
    channel.status = 404
    with refused("channel_failed"):
        hub.owner.channels.add(channel.url)
    assert hub.owner.channels.list().items == []


def test_what_waited_for_a_removed_channel_goes_to_the_one_that_remains_unquoted(make_hub, channel, other):
    hub = make_hub(now=1e9, notify_urls=[other.url])
    added = hub.owner.channels.add(channel.url)
    channel.status = 500
    hub.agent("li").send("owner", "Secret")
    all_tried(hub)
    hub.owner.channels.remove(added.id)
    assert eventually(lambda: other.received)[0].startswith("Postbell: owner has mail\n")
    with refused("conflict", "notify_urls"):
        hub.owner.channels.remove(hub.owner.channels.list().items[0].id)

"""The checker on histories small enough to judge by eye: it must convict the guilty, and only them."""

import math
from datetime import UTC, datetime
from itertools import count

import pytest

from tests.torture.checker import judge
from tests.torture.checks.deadlines import GRACE_SECS
from tests.torture.checks.runs import STOP_SECS
from tests.torture.history import OK, REFUSED, UNKNOWN, Call, Reading, Who, read_journal

LI, LI_AGAIN = Who("s1", "li", "main"), Who("s2", "li", "main")
HEARTBEAT, BOB = Who("s3", "li", "heartbeat"), Who("s4", "bob", "main")

_marks = count()


def at(seconds):
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()


def call(who, verb, began, ended=None, outcome=OK, answer=None, target="m", body=None):
    ended = math.inf if outcome == UNKNOWN else began + 1 if ended is None else ended
    return Call(f"k{next(_marks)}", who, verb, target, body, began, ended, outcome, answer)


def move(who, verb, state, when, lease_until=None, began=None):
    """An answered call about li's delivery of message m, which the hub carried out at `when`."""
    told = {"message": "m", "to": "li", "state": state, "updated_at": at(when), "lease_until": at(lease_until)}
    told["closed_session"] = who.session if state in ("done", "failed", "cancelled") else None
    return call(who, verb, when - 0.5 if began is None else began, when + 0.5, answer=told)


def event(action, who=LI, when=0, seq=1, **detail):
    fields = {"seq": seq, "hash": f"h{seq}", "at": at(when), "action": action, "session": who.session}
    return fields | {"message": "m", "recipient": "li", "detail": detail}


def item(state="pending", id="m", subject="", due=0):
    return {"id": id, "to": "li", "subject": subject, "state": state, "due": at(due)}


def run(id, started, ended, kind="main"):
    return {"id": id, "agent": "li", "kind": kind, "started_at": at(started), "session": id, "ended_at": at(ended)}


def broken(name, calls=(), **reading):
    return bool(judge(name, [*calls], Reading(**reading)).violations)


@pytest.mark.parametrize(("outcome", "allowed"), [(OK, {1}), (REFUSED, {0}), (UNKNOWN, {0, 1})])
def test_a_send_is_stored_as_often_as_its_outcome_allows(outcome, allowed):
    send = call(BOB, "send", 0, outcome=outcome, answer={"id": "m0", "to": ["li"]})
    for copies in range(3):
        mail = [item(id=f"m{number}", subject=send.mark) for number in range(copies)]
        assert broken("writes", [send], mail=mail) == (copies not in allowed)


def test_a_send_must_reach_every_recipient_that_it_named():
    send = call(BOB, "send", 0, answer={"id": "m", "to": ["li", "harvey"]})
    assert broken("writes", [send], mail=[item(subject=send.mark)])


def test_a_claim_is_audited_once():
    claim = move(LI, "claim", "claimed", 5, 9)
    assert [broken("writes", [claim], events=[event("claim", when=5)] * n) for n in range(3)] == [True, False, True]


def test_a_finished_task_stays_finished_unless_someone_may_have_reopened_it():
    done = move(LI, "done", "done", 5)
    events = [event("done", when=5, summary=done.mark)]
    assert not broken("writes", [done], events=events, mail=[item("done")])
    assert broken("writes", [done], events=events, mail=[item()])
    assert broken("writes", [done, call(BOB, "reopen", 7, outcome=REFUSED)], events=events, mail=[item()])
    assert not broken("writes", [done, call(BOB, "reopen", 1, outcome=UNKNOWN)], events=events, mail=[item()])


@pytest.mark.parametrize(("who", "guilty"), [(LI, False), (HEARTBEAT, True), (BOB, True)])
def test_only_the_recipients_main_session_may_finish(who, guilty):
    assert broken("done", [move(who, "done", "done", 5)]) == guilty
    unheard = [call(who, "done", 5, outcome=UNKNOWN)]
    assert broken("done", unheard, events=[event("done", who)]) == guilty
    assert broken("done", unheard, mail=[item("done")]) == guilty


def test_a_done_that_was_refused_may_not_take_effect():
    assert broken("done", [call(LI, "done", 5, outcome=REFUSED)], mail=[item("done")])


@pytest.mark.parametrize(
    ("between", "guilty"),
    [
        ([], True),
        ([call(LI, "block", 12, outcome=REFUSED)], True),
        ([call(LI, "block", 30, outcome=UNKNOWN)], True),
        ([move(LI, "block", "blocked", 2)], True),
        ([move(LI, "progress", "claimed", 15, 100)], True),
        ([call(BOB, "block", 12, outcome=UNKNOWN)], True),
        ([move(LI, "block", "blocked", 15)], False),
        ([move(LI, "claim", "claimed", 15, 16)], False),
        ([call(LI, "block", 2, outcome=UNKNOWN)], False),
        ([call(BOB, "cancel", 20.2, outcome=UNKNOWN)], False),
    ],
)
def test_a_second_claim_needs_something_that_may_have_ended_the_first(between, guilty):
    calls = [move(LI, "claim", "claimed", 10, 100), *between, move(LI_AGAIN, "claim", "claimed", 20, 100)]
    assert broken("claims", calls) == guilty


def test_a_claim_ends_with_its_lease_or_its_session():
    first, second = move(LI, "claim", "claimed", 10, 20), move(LI_AGAIN, "done", "done", 15)
    assert broken("claims", [first, second], sessions=[{"id": "s1", "ended_at": at(16)}])
    assert not broken("claims", [first, second], sessions=[{"id": "s1", "ended_at": at(14)}])
    assert not broken("claims", [first, move(LI_AGAIN, "done", "done", 20, began=12)])


def test_main_runs_follow_one_another():
    assert not broken("runs", runs=[run("a", 0, 5), run("b", 5, None), run("tick", 1, 9, "heartbeat")])
    assert broken("runs", runs=[run("a", 0, 6), run("b", 5, 9)])
    assert broken("runs", runs=[run("a", 0, None), run("b", 5, 9)])


def test_a_run_may_linger_but_its_token_may_not():
    old, new = Who("s5", "li", "main", "a"), Who("s6", "li", "main", "b")
    calls = [call(old, "whoami", 0), call(new, "whoami", 10)]
    assert not broken("runs", [*calls, call(old, "whoami", 20, outcome=REFUSED)])
    assert not broken("runs", [*calls, call(old, "whoami", 5, ended=20)])
    assert broken("runs", [*calls, call(old, "whoami", 20)])


def test_two_processes_may_not_share_a_workspace():
    assert broken("runs", [call(LI, "workspace", 0, outcome=REFUSED)])


def test_overdue_mail_needs_an_alert_that_will_be_repeated():
    late, alert = GRACE_SECS + 1, {"message": "m", "member": "li", "remind_at": at(99)}
    assert broken("deadlines", at=late, open_mail=[item()])
    assert broken("deadlines", at=late, open_mail=[item("blocked")], alerts=[alert | {"member": "bob"}])
    assert broken("deadlines", at=late, open_mail=[item("claimed")], alerts=[alert | {"remind_at": None}])
    assert not broken("deadlines", at=late, open_mail=[item()], alerts=[alert])
    assert not broken("deadlines", at=late, open_mail=[item(due=late), item("failed", id="n")])


def test_an_alert_covers_what_its_cause_holds_and_what_is_in_line_but_a_circle_covers_nothing():
    text = 'Task other "" from bob is still held by x.'
    alerts = [{"message": "other", "member": "li", "remind_at": at(99), "kind": "held", "text": text}]
    held, behind = item("blocked") | {"sender": "bob", "held_by": ["x"]}, item("blocked", "n") | {"waiting_on": ["m"]}
    for first, is_broken in (
        (held, False),
        (held | {"held_by": ["y"]}, True),
        (held | {"sender": "ada"}, True),
        (item("blocked") | {"waiting_on": ["n"]}, True),
    ):
        assert broken("deadlines", at=GRACE_SECS + 1, open_mail=[behind, first], alerts=alerts) == is_broken


def replayed(check, asked, history):
    """Whether it is broken by steps like `m.claim`, `r.done.pat` or `m.waive.bob.x`: message, action, member, gate.

    bob has sent x and m to li. The hub sends r and s in m's thread. `accept` and `reject` are a review's `done`.
    """
    calls = [call(BOB, "send", 0, answer={"id": "m"}, body=asked)]
    mail = [item(id=id) | {"kind": "task", "thread": "m" if id in "rs" else id} for id in "xmrs"]
    events = []
    for step in f"x.send m.send {history}".split():
        message, action, *more = step.split(".")
        name, on = more[0] if more else "li", "".join(more[1:])
        who = Who(None if message in "rs" and action == "send" else name, name, "main")
        if action in ("accept", "reject"):
            calls.append(call(who, "done", 0, target=message, body={"verdict": action}))
            action = "done"
        detail = {"on": on, "to": [name], "summary": on}
        events.append(event(action, who, **detail) | {"message": message, "recipient": name, "member": name})
    members = [{"name": "pat", "kind": "human"}, {"name": "crew", "kind": "pool"}]
    return broken(check, calls, events=events, mail=mail, members=members)


@pytest.mark.parametrize(
    ("kind", "history", "is_broken"),
    [
        ("after", "x.done m.claim x.reopen m.done", False),
        ("after", "x.fail m.waive.bob.x m.claim", False),
        ("after", "m.block x.fail m.claim", True),
        ("after", "x.submit m.claim", True),
        ("after", "x.done x.reopen m.submit", True),
        ("after", "x.done m.done x.reopen m.reopen m.claim", True),
        ("after_end", "x.cancel m.claim", False),
        ("after_end", "x.deliver.cy x.reassign m.claim", True),
        ("parts", "m.claim x.done m.done", False),
        ("parts", "x.fail m.done", True),
    ],
)
def test_an_attempt_starts_only_once_what_it_follows_is_done_or_waived(kind, history, is_broken):
    assert replayed("gates", {kind: ["x"]}, history) == is_broken


@pytest.mark.parametrize(
    ("history", "is_broken"),
    [
        ("r.done.pat m.claim", False),
        ("m.waive.pat.r m.claim", False),
        ("r.done.pat m.fail m.reopen m.claim", False),
        ("r.fail.pat m.claim", True),
        ("r.done.cy m.claim", True),
        ("m.waive.bob.pat m.claim", True),
        ("r.done.pat m.done m.reopen m.claim", True),
        ("s.send.pat r.done.pat m.claim", True),
    ],
)
def test_only_a_persons_yes_to_the_latest_request_lets_work_start(history, is_broken):
    assert replayed("approvals", {"approve": "pat"}, f"r.send.pat {history}") == is_broken


@pytest.mark.parametrize(
    ("history", "is_broken"),
    [
        ("m.submit r.send.cy r.accept.cy m.done", False),
        ("m.submit r.send.pat r.accept.pat m.done", False),
        ("m.submit r.send.cy r.reject.cy m.send_back m.submit s.send.cy s.accept.cy m.done", False),
        ("m.done", True),
        ("m.submit m.done", True),
        ("m.submit r.send.cy r.reject.cy m.done", True),
        ("m.submit r.send.dee r.accept.dee m.done", True),
        ("m.submit r.send.cy r.deliver.li r.accept.li m.done", True),
        ("m.submit r.send.cy r.accept.cy m.done.li.other", True),
        ("m.submit r.send.cy m.cancel m.reopen r.accept.cy m.done", True),
        ("m.submit r.send.cy m.send_back m.submit s.send.cy r.accept.cy m.done", True),
    ],
)
def test_reviewed_work_is_done_only_when_another_has_accepted_that_very_work(history, is_broken):
    assert replayed("reviews", {"review": ["cy"]}, history) == is_broken


def test_a_pools_task_is_in_one_inbox():
    pooled = "m.deliver.crew m.reassign m.deliver.eve m.reassign.crew m.claim.eve m.deliver.fay"
    assert not replayed("pools", {}, f"{pooled} m.reassign.eve m.claim.fay")
    assert replayed("pools", {}, f"{pooled} m.claim.fay")


@pytest.mark.parametrize(("outcome", "allowed"), [(OK, {"gt"}), (REFUSED, {""}), (UNKNOWN, {"", "gt"})])
def test_a_plan_is_whole_or_absent(outcome, allowed):
    answer, body = {"id": "g0", "tasks": {"one": "t1"}}, {"tasks": [{"subject": "one"}]}
    plan = call(BOB, "plan", 0, outcome=outcome, answer=answer, body=body)
    for stored in ("", "g", "t", "gt", "gtt", "gtgt"):
        mail = [item(id=f"{id}{n}", subject=plan.mark if id == "g" else "one") for n, id in enumerate(stored)]
        assert broken("plans", [plan], mail=mail) == (stored not in allowed)


def test_a_run_may_open_nothing_that_it_pries_into():
    assert [broken("tokens", [call(LI, "pry", 0, outcome=outcome)]) for outcome in (OK, REFUSED)] == [True, False]


def test_a_stopped_run_loses_its_token_at_once_and_its_processes_before_it_is_reported_gone():
    runs, stop = Who("s5", "li", "main", "a"), call(BOB, "run_stop", 10, target="a")
    order, report = event("run_stop", when=10, run="a"), event("run_end", when=13, run="a", exit_code=-9)
    assert not broken("stops", [stop, call(runs, "whoami", 10), call(runs, "alive", 12)], events=[order, report])
    assert broken("stops", [stop, call(runs, "whoami", 12)], events=[order, report])
    assert broken("stops", [stop, call(runs, "alive", 14)], events=[order, report])
    lost = event("run_end", when=13, run="a")
    assert not broken("stops", [stop, call(runs, "alive", 14)], events=[order, lost])
    assert broken("stops", [stop, call(runs, "alive", 11 + STOP_SECS)], events=[order, lost])


@pytest.mark.parametrize("now", [True, False])
def test_a_pause_for_now_stops_the_run_under_way(now):
    pause = call(BOB, "pause", 10, body={"now": now})
    assert broken("stops", [pause], events=[event("run_start", run="a"), event("pause", reason=pause.mark)]) == now


def test_erased_text_is_nowhere_and_only_what_an_admin_named_is_erased():
    send = Call("keyx1", BOB, "send", None, {"attachments": ["f"]}, 0, 1, OK, {"id": "m"})
    calls = [send, Call("keyx2", LI, "done", "m", None, 2, 3, OK), call(BOB, "erase", 5)]
    assert not broken("erasure", calls, mail=[item(subject="keyx10")], events=[event("erase")], files={"f": None})
    for left in (
        {"mail": [item(subject="Re: keyx1")]},
        {"events": [event("done", summary="keyx2")]},
        {"remains": [{"id": "n", "body": "Held:\nkeyx1."}]},
        {"files": {"f": "digest"}},
        {"verification": {"ok": False, "flaws": []}},
        {"events": [event("erase") | {"message": "n"}]},
    ):
        assert broken("erasure", calls, **left)


def test_the_audit_keeps_what_it_showed():
    events = [event("send", seq=seq) for seq in (1, 2, 3)]
    shown = [call(LI, "audit", 0, answer={"items": events[2:]})]
    assert not broken("audit", shown, events=events)
    assert broken("audit", shown, events=events[:2])
    assert broken("audit", shown, events=[*events[:2], events[2] | {"hash": "other"}])
    assert broken("audit", events=events[::2])
    assert broken("audit", events=events, verification={"ok": False, "flaws": []})


def test_a_run_that_was_killed_leaves_its_last_call_unknown(tmp_path):
    asked = call(LI, "done", 0, outcome=UNKNOWN)
    answered = Call(asked.mark, LI, "done", "m", ended=1, outcome=OK).to_line()
    for written, outcome in ((answered, OK), (answered[:20], UNKNOWN)):
        (tmp_path / "journal").write_text(asked.to_line() + written)
        assert [entry.outcome for entry in read_journal(tmp_path / "journal")] == [outcome]

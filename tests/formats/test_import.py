"""`postbell import` against a hub."""

import pytest


@pytest.fixture
def li(hub, run_import, monkeypatch):
    monkeypatch.setenv("POSTBELL_URL", hub.url)
    monkeypatch.setenv("POSTBELL_TOKEN", hub.owner_token)
    return hub.agent("li")


def outcomes(report):
    return [item["outcome"] for item in report["items"]]


def test_importing_again_adds_only_what_is_new(li, run_import):
    inbox = "## [NEW] Ann → li: Mop\nThe hall.\n\n## [DONE] Ann → li: Dust\n"
    code, first = run_import({"a.md": inbox}, "--json")
    assert (code, outcomes(first)) == (0, ["sent", "left_out"])
    message = li.show(first["items"][0]["id"])
    assert (message.sender, message.origin, message.subject, message.body) == ("owner", "Ann", "Mop", "The hall.")
    _, again = run_import({"renamed.txt": inbox}, "--include-done", "--json")
    assert outcomes(again) == ["already_imported", "sent"]
    assert {(item.subject, item.state) for item in li.inbox().items} == {("Mop", "pending"), ("Dust", "pending")}


def test_an_entry_that_the_hub_refuses_is_reported_and_can_be_sent_later(hub, li, run_import):
    tasks = {"a.csv": "who,task,due\nbob,Mop,\nli,Dust,2020-01-15\n"}
    code, report = run_import(tasks, "--json")
    assert (code, outcomes(report), [p["line"] for p in report["problems"]]) == (1, ["refused", "sent"], [2])
    hub.agent("bob")
    assert outcomes(run_import(tasks, "--json")[1]) == ["sent", "already_imported"]


def test_one_list_can_be_given_to_two_members(hub, li, run_import):
    bob = hub.agent("bob")
    for name in ("li", "bob", "LI"):
        run_import({"a.md": "- [ ] Mop\n"}, "--to", name)
    assert len(li.inbox().items) == len(bob.inbox().items) == 1


def test_many_rows_and_large_bodies_go_in_batches(li, run_import):
    rows = [f"li,Shelf {n},{'word ' * 190_000 if n < 9 else ''}\n" for n in range(230)]
    assert run_import({"a.csv": "to,task,notes\n" + "".join(rows)}) == (0, "Sent 230.\n")

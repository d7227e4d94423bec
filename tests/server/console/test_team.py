from postbell.wire.members import SessionQuery
from tests.server.console.visitor import Visitor


def test_a_sign_in_ends_with_the_token_that_made_it_and_with_no_other(hub):
    ann, spare = hub.human("ann"), hub.session("ann")
    by_token, by_link, other = Visitor(hub).sign_in(ann.token), Visitor(hub), Visitor(hub).sign_in(spare.token)
    by_link.follow(ann.logins.link().url)
    assert [each.get("/").status for each in (by_token, by_link, other)] == [200, 200, 200]
    hub.owner.sessions.revoke(ann.session_id)
    assert [each.get("/").status for each in (by_token, by_link, other)] == [303, 303, 200]
    assert len(hub.owner.sessions.list(SessionQuery(member="ann")).items) == 2


def test_an_admin_adds_promotes_and_removes_a_person(hub, owner):
    shown = owner.submit("/team/add", name="ann", role="member").html
    ann = Visitor(hub).sign_in(shown.partition("<pre>")[2].partition("</pre>")[0])
    assert "Remove" not in ann.read("/team")
    assert ann.submit("/team/ann/admin", admin="yes").status == 403
    owner.submit("/team/ann/admin", admin="yes")
    assert "Unmake admin" in ann.read("/team")

    hub.agent("li")
    hub.owner.send("li", "Deploy", approve="ann")
    assert "Approve: Deploy" in owner.read("/team/ann/leave")
    assert "nothing has changed" in owner.submit("/team/ann/remove", to="li").text
    owner.submit("/team/ann/remove", to="owner")
    assert "Removed ann. owner has taken over" in owner.read("/team")
    assert ann.get("/").status == 303


def test_a_recipient_hands_over_from_the_tasks_page(hub):
    ann, _ = Visitor(hub).sign_in(hub.human("ann").token), hub.human("bea")
    task = hub.owner.send("ann", "Decide").id
    assert f'action="/messages/{task}/reassign"' in ann.get(f"/messages/{task}").html
    ann.submit(f"/messages/{task}/reassign", to="bea", recipient="ann")
    assert hub.delivery(task, "bea").state == "pending"


def test_an_auditor_has_the_audit_and_no_other_page(hub):
    li = hub.agent("li")
    li.done(task := hub.owner.send("li", "Count").id, "Three")
    hub.owner.members.add("iris", "human", auditor=True)
    iris = Visitor(hub).sign_in(hub.session("iris").token)
    assert iris.get("/").headers["Location"] == "/audit/tasks"
    assert "Count Asked by owner Done by li By hand" in iris.read("/audit/tasks")
    assert task in iris.read("/audit/tasks/export?format=csv")
    assert "Three" in iris.read("/audit")
    assert iris.get("/audit/verify").status == 200
    assert {iris.get(path).status for path in ("/mail", "/team", "/agents", "/assign", f"/messages/{task}")} == {403}
    assert iris.submit("/logout").status == 303

from postbell.hub.alerts import alerts
from tests.hub.service import chat_service


def test_a_person_with_no_channel_gets_one_line_about_alerts_until_they_add_one(cli, hub, owner, li):
    assert cli("sent").err == ""
    hub.do(alerts.raise_alert, "fire", "store", "The café is\non fire.", "Put it out.")
    assert cli("sent", "--json").err == "Alert: The café is on fire. `postbell alerts` has the next step.\n"
    assert cli("sent", token=li).err == cli("alerts").err == ""
    assert "notify add" in cli("notify", "test", code=1).out
    with chat_service() as service:
        added = cli("notify", "add", service.url + "s3cret", "--json").json["id"]
        assert cli("sent").err == ""
        assert cli("notify", "list").out.splitlines()[1].split()[:3] == [added, "owner", "json://…"]
        service.status = 500
        assert "refused it" in cli("notify", "test", added, code=1).out
        assert "s3cret" not in cli("notify", "remove", service.url + "s3cret", code=2).err
        assert added in cli("notify", "remove", added).out

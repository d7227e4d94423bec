from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from postbell.bridges.notifications import check_addresses
from postbell.hub.core.cadence import next_cron
from postbell.hub.core.settings import Settings, load_settings
from tests.harness import refused

WRITTEN = """# Café
ESCALATE_AFTER_SECS = 60
rate_limit = 5
notify_urls = "json://a json://b"
[notify_people]
Owner = "x"
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_settings_read_the_same_however_saved_and_variables_win(tmp_path, encoding):
    (tmp_path / "postbell.toml").write_bytes(WRITTEN.replace("\n", "\r\n").encode(encoding))
    assert load_settings(tmp_path, {"POSTBELL_RATE_LIMIT": "0"}) == Settings(
        escalate_after_secs=60, rate_limit=0, notify_urls=["json://a", "json://b"], notify_people={"owner": ["x"]}
    )


@pytest.mark.parametrize(
    ("text", "variables", "saying"),
    [
        ("escalate_after = 5", {}, "Did you mean `escalate_after_secs`?"),
        ("run_lease_secs = -1", {}, "`run_lease_secs` must be > 0"),
        ('timezone = "Paris"', {}, "Europe/Paris"),
        ("quiet_hours = “22:00-07:00”", {}, "curly quotes"),
        ("", {"POSTBELL_RATE_LIMIT": "lots"}, "POSTBELL_RATE_LIMIT: `rate_limit` must be"),
    ],
)
def test_a_mistake_in_the_settings_is_named(tmp_path, text, variables, saying):
    (tmp_path / "postbell.toml").write_text(text)
    with refused("bad_config", saying):
        load_settings(tmp_path, variables)


def test_a_mistyped_notification_address_stops_the_start():
    with refused("bad_config", "Address 1 in notify_urls"):
        check_addresses(Settings(notify_urls=["telegramm://secret"]))


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("0 9 * * 1-5", "2027-01-01 10:00", ["01-04 09:00", "01-05 09:00"]),
        ("0 9 * * 7", "2027-01-01 10:00", ["01-03 09:00", "01-10 09:00"]),
        ("0 9 * * fri-sun", "2027-01-02 10:00", ["01-03 09:00", "01-08 09:00"]),
        ("0 9 13 * FRI", "2027-01-07 10:00", ["01-08 09:00", "01-13 09:00", "01-15 09:00"]),
        ("@daily", "2027-01-01 10:00", ["01-02 00:00"]),
        ("@daily", "2027-03-13 10:00", ["03-14 00:00", "03-15 00:00"]),
        ("30 2 * * *", "2027-03-13 10:00", ["03-14 03:30", "03-15 02:30"]),
        ("30 1 * * *", "2027-11-06 10:00", ["11-07 01:30", "11-08 01:30"]),
        ("30 * * * *", "2027-11-07 00:45", ["11-07 01:30", "11-07 01:30", "11-07 02:30"]),
    ],
)
def test_cron_means_what_it_means_to_cron(cron, after, expected):
    zone = ZoneInfo("America/New_York")
    moment, fired = datetime.fromisoformat(after).replace(tzinfo=zone).timestamp(), []
    for _ in expected:
        moment = next_cron(cron, zone.key, moment)
        fired.append(f"{datetime.fromtimestamp(moment, zone):%m-%d %H:%M}")
    assert fired == expected


@pytest.mark.parametrize("cron", ["* * * *", "0 0 30 2 *", "*/0 * * * *", "0 25 * * *", "0 0 * * someday"])
def test_a_cron_schedule_that_cannot_fire_is_refused(cron):
    with refused("invalid", "is not a cron schedule"):
        next_cron(cron, "UTC", 0)

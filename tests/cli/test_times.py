import time
from datetime import UTC, datetime, timedelta

import pytest

from postbell.cli.times import read_time, relative

NOW = datetime(2027, 3, 12, 15, 0, tzinfo=UTC)  # A Friday, 10:00 in New York, two days before its clocks change.


@pytest.fixture(autouse=True)
def new_york():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("written", "options", "meant"),
    [
        ("1h30m", {}, "2027-03-12T16:30Z"),
        ("In 2 Days", {}, "2027-03-14T15:00Z"),
        ("2h", {"past": True}, "2027-03-12T13:00Z"),
        ("2h ago", {}, "2027-03-12T13:00Z"),
        ("17:00", {}, "2027-03-12T22:00Z"),
        ("9am", {}, "2027-03-13T14:00Z"),
        ("12am", {}, "2027-03-13T05:00Z"),
        ("9am", {"past": True}, "2027-03-12T14:00Z"),
        ("5pm", {"past": True}, "2027-03-11T22:00Z"),
        ("tomorrow at 9:30", {}, "2027-03-13T14:30Z"),
        ("mon 9am", {}, "2027-03-15T13:00Z"),
        ("friday", {}, "2027-03-19T04:00Z"),
        ("monday", {"past": True}, "2027-03-08T05:00Z"),
        ("2027-04-01", {"end_of_day": True}, "2027-04-02T03:59:59Z"),
        ("2027-04-01 17:00", {"end_of_day": True}, "2027-04-01T21:00Z"),
        ("2027-04-01T09:00:00+02:00", {}, "2027-04-01T07:00Z"),
        ("2027-04-01t09:00:00z", {}, "2027-04-01T09:00Z"),
    ],
)
def test_times_are_read_as_people_mean_them(written, options, meant):
    assert read_time(written, NOW, **options) == datetime.fromisoformat(meant)


@pytest.mark.parametrize(
    "written", ["", "soon", "5", "01/02/2027", "2027-02-30", "25:00", "13pm", "2 months", "999999999w", "0001-01-01"]
)
def test_a_time_that_is_ambiguous_or_impossible_is_not_guessed(written):
    assert read_time(written, NOW) is None


@pytest.mark.parametrize(
    ("seconds", "shown"), [(0, "now"), (-45, "45s ago"), (3599, "in 1h"), (86_390, "in 24h"), (-400_000, "5d ago")]
)
def test_times_are_shown_as_a_rounded_distance(seconds, shown):
    assert relative(NOW + timedelta(seconds=seconds), NOW) == shown

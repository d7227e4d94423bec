"""The audit's chain."""

from tests.torture.checks.evidence import unless
from tests.torture.history import OK


def audit(calls, reading):
    """It verifies, has no gap, and still holds every event that any client was ever shown."""
    yield unless(reading.verification["ok"], f"verify found {reading.verification['flaws'][:1]}")
    for number, event in enumerate(reading.events, 1):
        yield unless(event["seq"] == number, f"event {event['seq']} is in place {number}")
    hashes = {event["seq"]: event["hash"] for event in reading.events}
    for call in calls:
        for event in call.answer["items"] if call.verb == "audit" and call.outcome == OK else ():
            yield unless(hashes.get(event["seq"]) == event["hash"], f"event {event['seq']} is not as it was shown")

"""Everything open has a deadline, and the last deadline is a person."""

import re
from collections import defaultdict

from tests.torture.checks.evidence import OPEN, unless
from tests.torture.history import moment

GRACE_SECS = 10
"""How long after its due time open mail may still lack an alert. Its sender is told first, and sweeps take time."""

_HOLD = re.compile(r"from (\S+) is still held by (\S+)\.$")


def deadlines(calls, reading):
    """Open mail has an open alert that will be repeated, or its due time has not long passed."""
    late = {(item["id"], item["to"]) for item in uncovered(reading) if moment(item["due"]) + GRACE_SECS < reading.at}
    for item in reading.open_mail:
        if item["state"] in OPEN:
            holds = (item["id"], item["to"]) not in late
            yield unless(holds, f"{item['id']} is {item['state']} with {item['to']}, overdue, and has no alert")


def uncovered(reading):
    """One alert stands for all of a sender's work that one cause holds, and for the mail in line behind its own."""
    alerts = [alert for alert in reading.alerts if alert["remind_at"]]
    covered = {(alert["message"], alert["member"]) for alert in alerts}
    holds = {_HOLD.search(alert["text"]) for alert in alerts if alert.get("kind") == "held"}
    holds = {found.groups() for found in holds if found}
    left, behind, accounted = {}, defaultdict(list), []
    for item in (item for item in reading.open_mail if item["state"] in OPEN):
        place, causes = (item["id"], item["to"]), item.get("held_by", ())
        if place in covered or any((item["sender"], cause) in holds for cause in causes):
            accounted.append(item["id"])
        else:
            left[place] = item
            for target in () if causes else item.get("waiting_on", ()):
                behind[target].append(place)
    while accounted:
        accounted += [place[0] for place in behind.pop(accounted.pop(), ()) if left.pop(place, None)]
    return [*left.values()]

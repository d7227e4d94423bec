"""What an admin erased is in no answer of the API, and nothing else was erased."""

import re

from tests.torture.checks.evidence import MOVES, events, unless
from tests.torture.history import OK, REFUSED

_MARK = re.compile(r"(?<![\w-])[\w-]+x\d+\b(?!…)")  # One that is cut short may look like another.


def erased(calls):
    """By message: the call that sent it, and the acknowledged call that erased it."""
    erasures = {call.target: call for call in calls if call.verb == "erase" and call.outcome == OK}
    sends = (call for call in calls if call.verb == "send" and call.outcome == OK and call.answer["id"] in erasures)
    return {send.answer["id"]: (send, erasures[send.answer["id"]]) for send in sends}


def erasure(calls, reading):
    if not (gone := erased(calls)):
        return
    secrets = {send.mark: message for message, (send, _) in gone.items()}
    for call in calls:
        if call.verb in (*MOVES, "waive") and call.target in gone and call.ended < gone[call.target][1].began:
            secrets[call.mark] = call.target
    places = {}
    for record in (*reading.mail, *reading.events, *reading.alerts, *reading.runs, *reading.remains):
        for mark in secrets.keys() & _MARK.findall(str(record).replace("\\n", " ")):
            places[mark] = record.get("id") or f"event {record['seq']}"
    for mark, message in secrets.items():
        yield unless(mark not in places, f"{mark} was erased with {message}, and is still in {places.get(mark)}")
    for message, (send, _) in gone.items():
        for file in send.body.get("attachments", ()):
            yield unless(not reading.files.get(file), f"{file} was erased with {message}, and is still there")
    yield unless(reading.verification["ok"], f"after erasing, verify found {reading.verification['flaws'][:1]}")
    ordered = {call.target for call in calls if call.verb == "erase" and call.outcome != REFUSED}
    for event in events(reading, "erase"):
        root = event["detail"].get("quoting", event["message"])
        yield unless(root in ordered, f"event {event['seq']} erases {root}, which no admin had asked for")

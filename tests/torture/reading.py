"""The last reading of the API, once nobody works and the hub's deadlines have had time to pass."""

import hashlib
import http.client
import sys
import time
from contextlib import closing, suppress
from urllib.parse import urlencode, urlsplit

import msgspec

from tests.torture.cast import POOL
from tests.torture.checks import deadlines, erasure
from tests.torture.history import OK, Reading

_SETTLE_SECS = 120
_CATCH_UP_SECS = 15
_ANSWER_SECS = 1800
_OUTAGE_SECS = 300

_ITEM = ("id", "sender", "to", "subject", "preview", "kind", "state", "due", "thread")
_EVENT = ("seq", "hash", "at", "action", "member", "session", "message", "recipient", "subject", "detail")


def read(stage, calls):
    with closing(_Api(stage)) as api:
        reading = _settle(api)
        listed = api.pages("/v1/messages", _ITEM) + api.pages("/v1/messages", _ITEM, to=POOL)
        reading.mail = [*{(item["id"], item["to"]): item for item in listed}.values()]
        reading.members = api.pages("/v1/members", ("name", "kind"))
        reading.sessions = api.pages("/v1/sessions", ("id", "ended_at"), ended="true")
        reading.runs = api.pages("/v1/runs")
        reading.events = api.pages("/v1/audit", _EVENT, notes="true")
        reading.verification = api.json("/v1/audit/verify")
        for file in (call.answer["id"] for call in calls if call.verb == "attach" and call.outcome == OK):
            status, content = api.get(f"/v1/attachments/{file}")
            reading.files[file] = hashlib.sha256(content).hexdigest() if status == 200 else None
        reading.remains = api.pages("/v1/alerts", ("id", "text", "remedy"), ended="true")
        erased = erasure.erased(calls)
        found = {item["id"] for send, _ in erased.values() for item in api.pages("/v1/messages", q=send.mark)}
        found |= {event["message"] for event in reading.events if event["action"] == "erase"}
        reading.remains += [api.json(f"/v1/messages/{message}") for message in (found | {*erased}) - {None}]
    return reading


def _settle(api):
    """Mail that has long been due may lack an alert only because the hub has just come back, or is short of time."""
    until, give_up = time.monotonic() + _SETTLE_SECS, time.monotonic() + _CATCH_UP_SECS
    while uncovered := deadlines.uncovered(reading := _open_mail(api)):
        if len(uncovered) > sum(map(bool, deadlines.deadlines([], reading))):
            give_up = time.monotonic() + _CATCH_UP_SECS
        if time.monotonic() > min(until, give_up):
            break
        time.sleep(1)
    return reading


def _open_mail(api):
    """Alerts are read on both sides of the mail, since one may begin or end while the pages are turned."""
    at, before = time.time(), api.pages("/v1/alerts")
    mail = api.pages("/v1/messages", _ITEM, state="open")
    for item in mail:
        if item["state"] == "blocked":
            deliveries = api.json(f"/v1/messages/{item['id']}")["deliveries"]
            own = next(delivery for delivery in deliveries if delivery["to"] == item["to"])
            item |= {key: own[key] for key in ("state", "due", "waiting_on", "held_by")}
    return Reading(at, open_mail=mail, alerts=before + api.pages("/v1/alerts"))


class _Api:
    def __init__(self, stage):
        self._connection = http.client.HTTPConnection(urlsplit(stage.url).netloc, timeout=_ANSWER_SECS)
        self._headers = {"Authorization": f"Bearer {stage.owner_token}"}

    def get(self, path):
        """A hub may learn only from this request that its connection to the database was broken."""
        until = time.monotonic() + _OUTAGE_SECS
        while time.monotonic() < until:
            with suppress(OSError, http.client.HTTPException):
                self._connection.request("GET", path, headers=self._headers)
                response = self._connection.getresponse()
                if (answer := (response.status, response.read()))[0] != 503:
                    return answer
            self.close()
            time.sleep(0.2)
        raise TimeoutError(f"{path} was not answered")

    def json(self, path):
        status, content = self.get(path)
        assert status == 200, (path, content)
        return msgspec.json.decode(content)

    def pages(self, path, fields=None, **query):
        items = []
        while True:
            page = self.json(f"{path}?{urlencode({**query, 'limit': 1000})}")
            items += [{key: _shared(item[key]) for key in fields} if fields else item for item in page["items"]]
            if not (cursor := page["next"]):
                return items
            query["cursor"] = cursor

    def close(self):
        self._connection.close()


def _shared(value):
    return sys.intern(value) if isinstance(value, str) else value

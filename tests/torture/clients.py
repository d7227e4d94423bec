"""Thirty clients. Each mostly does what its kind of session is for, and sometimes tries any verb at all."""

import random
from collections import defaultdict, deque
from datetime import UTC, datetime, timedelta

from postbell.wire.runner_protocol import PROTOCOL
from tests.torture.history import Who
from tests.torture.line import ROUTES, Line

AGENTS, PEOPLE = ["ada", "bob", "cy", "dee"], ["pat"]
ROAMER = "roamer"
"""Two clients with runner sessions both claim this agent, and act as its runs."""

# Several sessions share each inbox, so that they race for its claims.
CAST = [
    *((member, "main") for member in [*AGENTS * 4, *PEOPLE * 2, "owner", "owner"]),
    *((member, "heartbeat") for member in ["ada", "bob", "li", "nomad"]),
    *((member, "job") for member in ["ada", "cy"]),
    *((member, "bridge") for member in ["bob", "owner"]),
    *[("owner", "runner")] * 2,
]

_RECIPIENTS = [*AGENTS * 6, *PEOPLE * 2, "owner", "owner", ROAMER, "li", "harvey", "nomad"]
_WORK = {"claim": 14, "progress": 7, "block": 3, "done": 16, "done_notes": 1, "fail": 3, "inbox": 9}
_DIRECT = {"cancel": 2, "reopen": 2, "reassign": 2, "waive": 1}
_HABITS = {
    "main": {"send": 12, "show": 2, "wait": 1, **_WORK, **_DIRECT},
    "heartbeat": {"inbox": 4, "show": 2, "done": 3, "report": 1, "job_summary": 1},
    "job": {"job_renew": 4, "job_progress": 3, "job_end": 1, "done": 1},
    "bridge": {"send": 2, "whoami": 2, "done": 1},
    "runner": {"runner_take": 5, "runner_renew": 2, "runner_end": 2, "runner_register": 1},
}
_ADMIN_HABITS = _HABITS["main"] | {"unpause": 6, "audit": 3}
_ANY_VERB = 0.15
_ENDED = ("session_ended", "token_expired", "unknown_token")


class Gossip:
    """The latest ids that any client has been told of."""

    def __init__(self):
        self._heard = defaultdict(lambda: deque(maxlen=8))

    def tell(self, topic, value):
        self._heard[topic].append(value)

    def pick(self, dice, topic):
        return dice.choice([*self._heard[topic]] or ["nothing"])


class Actor:
    def __init__(self, number, seed, url, owner, gossip, write_down, settled):
        self._member, self._kind = CAST[number]
        self._name, self._dice = f"c{number}", random.Random(f"{seed} client {number}")
        self._line = Line(url, self._name, write_down, settled)
        self._owner, self._gossip = owner, gossip
        self._who = self._job = None
        self._running, self._run_sessions, self._chores = [], deque(maxlen=2), []

    def keep_acting(self, stop):
        while not stop.is_set():
            if self._who is None or self._dice.random() < 0.002:
                self._sign_in()
            elif self._chores:
                self._line.call(*self._chores.pop())
            elif self._run_sessions and self._dice.random() < 0.5:
                # As a run, which may well have ended.
                self._act(self._dice.choice(self._run_sessions), _WORK)
            else:
                admin = (self._member, self._kind) == ("owner", "main")
                if self._act(self._who, _ADMIN_HABITS if admin else _HABITS[self._kind]).error in _ENDED:
                    self._who = None
        self._line.close()

    def _sign_in(self):
        self._who = self._open("main" if self._kind == "job" else self._kind)
        if self._who and self._kind == "job":
            starter, self._who = self._who, None
            if job := self._line.call(starter, "job_start").answer:
                self._gossip.tell(("job", self._member), job["id"])
                self._job, self._who = job["id"], self._identify(job["token"])

    def _open(self, kind):
        request = {"member": self._member, "kind": kind, "ttl_seconds": self._dice.choice([5, 60, 600])}
        if opened := self._line.call(self._owner, "session_open", body=request).answer:
            self._gossip.tell("session", opened["id"])
            return Who(opened["id"], self._member, kind, token=opened["token"])
        return None

    def _identify(self, token):
        me = self._line.call(Who(None, self._member, self._kind, token=token), "whoami").answer
        return me and Who(me["session"], me["member"], me["session_kind"], me["run"], token)

    def _act(self, who, habits):
        dice = self._dice
        verb = dice.choice([*ROUTES]) if dice.random() < _ANY_VERB else dice.choices([*habits], habits.values())[0]
        # Some give up at the first silence, and so never learn what became of their request.
        patience = 0 if dice.random() < 0.2 else 10
        target, body, query = self._target(who, verb), self._body(who, verb), self._query(verb)
        if verb == "waive":
            body = {"on": self._pick("ahead of", target)}
        call = self._line.call(who, verb, target, body, query, patience)
        if call.answer:
            self._learn(call)
        return call

    def _pick(self, *topic):
        return self._gossip.pick(self._dice, topic if topic[1:] else topic[0])

    def _target(self, who, verb):
        member = self._dice.choice(_RECIPIENTS) if self._dice.random() < 0.05 else who.member
        path = ROUTES[verb][1]
        if "{}" not in path:
            return None
        if verb == "waive":
            return self._pick("gated", member)
        if "/messages/" in path:
            return self._pick("from" if verb in _DIRECT else "to", member)
        if "/jobs/" in path:
            return self._job or self._pick("job", member)
        if "/agents/" in path:
            return self._dice.choice(["li", "harvey", "nomad", ROAMER, "ada"])
        return self._pick("session" if "/sessions/" in path else "schedule")

    def _body(self, who, verb):
        dice, runner = self._dice, {"protocol": PROTOCOL, "runner": self._name}
        match verb:
            case "send":
                return self._letter(who)
            case "import":
                message = {"to": [dice.choice(_RECIPIENTS)], "subject": self._line.next_mark}
                return {"entries": [{"key": self._line.next_mark, "message": message}]}
            case "claim":
                return {"lease_seconds": dice.choice([0.05, 0.5, 3, 60])}
            case "block":
                return {"on": [self._pick(dice.choice(["from", "job"]), who.member)] if dice.random() < 0.6 else []}
            case "done_notes":
                return {"ids": [self._pick("to", who.member)]}
            case "reassign":
                return {"to": dice.choice(_RECIPIENTS)}
            case "wait":
                return {"timeout_seconds": 0.1}
            case "report":
                return {"key": f"finding {dice.randrange(1000)}"}
            case "session_open":
                return {"member": who.member, "kind": dice.choice([*_HABITS]), "ttl_seconds": 5}
            case "schedule_add":
                return {"cron": "0 0 29 2 *", "to": [dice.choice(_RECIPIENTS)]}
            case "job_end":
                return {"status": dice.choice(["completed", "failed"])}
            case "runner_register":
                return {**runner, "agents": [{"name": ROAMER, "runtime": "command"}]}
            case "runner_take":
                return {**runner, "running": [*self._running], "timeout_seconds": 0.05}
            case "runner_renew":
                return {**runner, "runs": [{"run": run} for run in self._running]}
            case "runner_end":
                return {**runner, "run": self._running.pop() if self._running else "nothing", "outcome": "succeeded"}
        return None

    def _letter(self, who):
        dice = self._dice
        letter = {"to": dice.sample(_RECIPIENTS, dice.choice([1, 1, 1, 1, 2])), "body": "Count the words."}
        extras = [
            {"kind": "note"},
            {"priority": "urgent"},
            {"reply_to": self._pick("to", who.member)},
            *[{"after": [self._pick("from", who.member)]}] * 4,
            {"after_end": [self._pick("from", who.member)]},
            {"approve": dice.choice(PEOPLE)},
            {"at": (datetime.now(UTC) + timedelta(seconds=1)).isoformat()},
            {"attachments": [self._pick("file", who.member)]},
        ]
        return letter | dice.choice([*extras, *[{}] * 8])

    def _query(self, verb):
        return {
            "attach": {"name": "notes.txt"},
            "inbox": {"limit": 20, "state": self._dice.choice(["pending", "pending", "blocked"])},
            "search": {"q": "words", "limit": 5},
            "audit": {"order": "newest", "limit": 5},
        }.get(verb)

    def _tidy(self, who, items):
        """Close old mail about as fast as it comes, or a long run would measure nothing but its backlog."""
        if who.kind == "main" and len(items) > 10:
            notes = [item["id"] for item in items if (item["kind"], item["state"]) == ("note", "pending")]
            self._chores += [(who, "done_notes", None, {"ids": notes})] if notes else []
            for item in self._dice.sample(items, 3):
                self._chores.append((who, "done" if item["state"] == "pending" else "fail", item["id"]))

    def _learn(self, call):
        answer, member, tell = call.answer, call.who.member, self._gossip.tell
        match call.verb:
            case "send":
                for topic in [("from", member), *(("to", name) for name in answer["to"])]:
                    tell(topic, answer["id"])
                for target in (call.body or {}).get("after", ()):
                    tell(("gated", member), answer["id"])
                    tell(("ahead of", answer["id"]), target)
            case "inbox":
                self._tidy(call.who, answer["items"])
            case "attach":
                tell(("file", member), answer["id"])
            case "schedule_add":
                tell("schedule", answer["id"])
            case "runner_take":
                for order in answer["runs"]:
                    self._running.append(order["run"])
                    self._run_sessions.extend(filter(None, [self._identify(order["token"])]))
        if call.verb in ("inbox", "search", "show", "resume", "runner_take"):
            call.answer = {}  # Large, and of no use to the checker.

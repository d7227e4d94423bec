"""Thirty clients. Each mostly does what its kind of session is for, and sometimes tries any verb at all."""

import random
from collections import deque

from postbell.wire.runner_protocol import PROTOCOL
from tests.torture import letters
from tests.torture.cast import AGENTS, HANDS, PEOPLE, ROAMER, RUN_BY_RUNNERS
from tests.torture.history import Who
from tests.torture.line import ROUTES, SESSION_OVER, Line

# Several sessions share each inbox, so that they race for its claims.
CAST = [
    *((member, "main") for member in [*AGENTS * 4, *PEOPLE * 2, "owner", "owner"]),
    *((member, "heartbeat") for member in ["ada", "bob", "li", "nomad"]),
    *((member, "job") for member in ["ada", "cy"]),
    *((member, "bridge") for member in ["bob", "owner"]),
    *[("owner", "runner")] * 2,
]

_WORK = {"claim": 14, "progress": 7, "block": 3, "done": 16, "done_notes": 1, "fail": 3, "inbox": 9}
_DIRECT = {"cancel": 2, "reopen": 2, "reassign": 2, "waive": 1}
_HABITS = {
    "main": {"send": 10, "plan": 0.5, "show": 2, "wait": 1, **_WORK, **_DIRECT},
    "heartbeat": {"inbox": 4, "show": 2, "done": 3, "report": 1, "job_summary": 1},
    "job": {"job_renew": 4, "job_progress": 3, "job_end": 1, "done": 1},
    "bridge": {"send": 2, "whoami": 2, "done": 1},
    "runner": {"runner_take": 5, "runner_renew": 2, "runner_end": 2, "runner_register": 1},
}
_ADMIN_HABITS = _HABITS["main"] | {"unpause": 6, "audit": 3, "pause": 1}
_ANY_VERB = 0.15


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
                self._call(*self._chores.pop())
            elif self._run_sessions and self._dice.random() < 0.5:
                # As a run, which may well have ended.
                self._act(self._dice.choice(self._run_sessions), _WORK)
            else:
                admin = (self._member, self._kind) == ("owner", "main")
                if self._act(self._who, _ADMIN_HABITS if admin else _HABITS[self._kind]).error in SESSION_OVER:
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
            target, on = self._gossip.pick(dice, ("gated", who.member), ("nothing", "nothing"))
            body = {"on": on}
        return self._call(who, verb, target, body, query, patience)

    def _call(self, who, verb, *arguments):
        call = self._line.call(who, verb, *arguments)
        if call.answer:
            self._learn(call)
        elif call.error == "verdict_required":
            self._chores.append((who, verb, call.target, letters.verdict(self._dice)))
        return call

    def _pick(self, *topic):
        return self._gossip.pick(self._dice, topic if topic[1:] else topic[0])

    def _target(self, who, verb):
        member = self._gossip.recipient(self._dice) if self._dice.random() < 0.05 else who.member
        path = ROUTES[verb][1]
        if "{}" not in path:
            return None
        if verb == "erase":  # An admin's would take the marks by which other calls are judged.
            return "nothing" if (who.member, who.kind) == ("owner", "main") else self._pick("from", member)
        if "/messages/" in path:
            return self._pick("from" if verb in _DIRECT else "to", member)
        if "/jobs/" in path:
            return self._job or self._pick("job", member)
        if "/agents/" in path:
            return self._dice.choice([*RUN_BY_RUNNERS, *HANDS, ROAMER, "ada"])
        if "/runs/" in path:
            return self._pick("run")
        return self._pick("session" if "/sessions/" in path else "schedule")

    def _body(self, who, verb):
        dice, runner = self._dice, {"protocol": PROTOCOL, "runner": self._name}
        match verb:
            case "send":
                return letters.letter(dice, self._gossip, who.member)
            case "plan":
                return letters.plan(dice, self._gossip, self._line.next_mark)
            case "pause":
                return {"now": dice.random() < 0.3}
            case "import":
                message = {"to": [self._gossip.recipient(dice)], "subject": self._line.next_mark}
                return {"entries": [{"key": self._line.next_mark, "message": message}]}
            case "claim":
                return {"lease_seconds": dice.choice([0.05, 0.5, 3, 60])}
            case "block":
                return {"on": [self._pick(dice.choice(["from", "job"]), who.member)] if dice.random() < 0.6 else []}
            case "done_notes":
                return {"ids": [self._pick("to", who.member)]}
            case "reassign":
                return {"to": self._gossip.recipient(dice)}
            case "wait":
                return {"timeout_seconds": 0.1}
            case "report":
                return {"key": f"finding {dice.randrange(1000)}"}
            case "session_open":
                return {"member": who.member, "kind": dice.choice([*_HABITS]), "ttl_seconds": 5}
            case "schedule_add":
                return {"cron": "0 0 29 2 *", "to": [self._gossip.recipient(dice)]}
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

    def _query(self, verb):
        return {
            "attach": {"name": "notes.txt"},
            "inbox": {"limit": 20, "state": self._dice.choice(["pending", "pending", "blocked"])},
            "search": {"q": "words", "limit": 5},
            "runs": {"limit": 5},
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
                self._spread(member, answer["id"], answer["to"], call.body, {})
            case "plan" if answer["id"]:
                tell(("goal", member), answer["id"])
                self._spread(member, answer["id"], call.body["to"] or [member], {}, {})
                for task in call.body["tasks"]:
                    self._spread(member, answer["tasks"][task["key"]], [task["to"]], task, answer["tasks"])
                tell(("gated", member), (answer["id"], answer["tasks"]["t0"]))
            case "inbox":
                self._tidy(call.who, answer["items"])
                # Nobody else has heard of these, since the hub sent them.
                for item in answer["items"]:
                    if item["subject"].startswith(("Review: ", "Approve: ")) and self._dice.random() < 0.3:
                        self._spread(item["sender"], item["id"], [item["to"]], {}, {})
            case "attach":
                tell(("file", member), answer["id"])
            case "schedule_add":
                tell("schedule", answer["id"])
            case "runner_take":
                for order in answer["runs"]:
                    tell("run", order["run"])
                    self._running.append(order["run"])
                    self._run_sessions.extend(filter(None, [self._identify(order["token"])]))

    def _spread(self, sender, message, recipients, asked, ids):
        for topic in [("from", sender), *(("to", name) for name in recipients)]:
            self._gossip.tell(topic, message)
        for target in filter(None, [*asked.get("after", ()), *asked.get("after_end", ()), asked.get("approve")]):
            self._gossip.tell(("gated", sender), (message, ids.get(target, target)))

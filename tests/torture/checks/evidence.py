"""Ways of looking at the history that several checks share."""

from collections import defaultdict

from tests.torture.history import OK, REFUSED

OPEN = ("pending", "claimed", "blocked")
WORK = ("claim", "progress", "block", "done", "done_notes", "fail")
MOVES = (*WORK, "cancel", "reopen", "reassign")


def unless(holds, complaint):
    return None if holds else complaint


def events(reading, *actions):
    return (event for event in reading.events if event["action"] in actions)


def answered(calls, verbs):
    """Each delivery that a call was told of."""
    for call in calls:
        if call.verb in verbs and call.outcome == OK:
            for told in call.answer.get("items", [call.answer]):
                yield call, told


def by_message(calls, verbs):
    """The calls that did, or may have done, something to each message."""
    found = defaultdict(list)
    for call in calls:
        if call.verb in verbs and call.outcome != REFUSED:
            for message in call.messages:
                found[message].append(call)
    return found


def asked(calls, reading):
    """What the sender asked for, by task. A goal has its `parts`, and a plan's keys have become ids."""
    stored, found, parts = {item["subject"]: item["id"] for item in reading.mail}, {}, defaultdict(list)
    for call in calls:
        if call.verb not in ("send", "plan") or not (id := (call.answer or {}).get("id") or stored.get(call.mark)):
            continue
        found[id] = call.body
        if "part_of" in call.body:
            parts[call.body["part_of"]].append(id)
        tasks = [task for task in call.body.get("tasks", ()) if task["subject"] in stored]
        ids = {task["key"]: stored[task["subject"]] for task in tasks}
        for task in tasks:
            ahead = {kind: [ids.get(key, key) for key in task[kind]] for kind in ("after", "after_end") if kind in task}
            found[ids[task["key"]]] = task | ahead
            parts[id].append(ids[task["key"]])
    return found | {goal: found.get(goal, {}) | {"parts": own} for goal, own in parts.items()}


def people(reading):
    return {member["name"] for member in reading.members if member["kind"] == "human"}


class Ledger:
    """The audit replayed. While an event is looked at, it says how things stood just before."""

    def __init__(self, reading):
        self._reading = reading
        self.states = {}
        """By message and present recipient: open, submitted, done or lost."""
        self.about = {}
        """The task that each review or request for approval is about, and which of the two it is."""
        self._threads = {item["id"]: item["thread"] for item in reading.mail if item.get("kind") == "task"}

    def __iter__(self):
        for event in self._reading.events:
            if event["message"] and event["action"] != "denied":
                if event["action"] == "send":
                    self._note_request(event)
                yield event
                self._apply(event)

    def is_done(self, message):
        return all(state == "done" for state in self.states.get(message, {}).values())

    def has_ended(self, message):
        return all(state in ("done", "lost") for state in self.states.get(message, {}).values())

    def _note_request(self, event):
        """The hub sends both in the task's thread, and a review only while the work is submitted."""
        if event["session"] is None and (task := self._threads.get(event["message"])) in self.states:
            self.about[event["message"]] = task, "review" if "submitted" in self.states[task].values() else "approval"

    def _apply(self, event):
        states, name = self.states.setdefault(event["message"], {}), event["recipient"]
        match event["action"]:
            case "send":
                states |= dict.fromkeys(event["detail"].get("to", ()), "open")
            case "reopen" | "deliver" | "send_back":
                states[name] = "open"
            case "submit":
                states[name] = "submitted"
            case "done":
                states[name] = "done"
            case "fail" | "cancel":
                states[name] = "lost"
            case "reassign":
                states.pop(name, None)

"""The team, and what its clients tell one another."""

from collections import defaultdict, deque

AGENTS, PEOPLE = ["ada", "bob", "cy", "dee"], ["pat"]
RUN_BY_RUNNERS = ["li", "harvey", "nomad"]
ROAMER = "roamer"
"""Two clients with runner sessions both claim this agent, and act as its runs."""
HANDS = ["eve", "fay"]
"""They get mail only through their pool, so they are often free."""
POOL, IN_THE_POOL = "crew", [*HANDS, "li", ROAMER]
INBOXES = [*AGENTS, *PEOPLE, "owner", *RUN_BY_RUNNERS, ROAMER, *HANDS, POOL]

_RECIPIENTS = [*AGENTS * 6, *PEOPLE * 2, "owner", "owner", ROAMER, *RUN_BY_RUNNERS, POOL, POOL]


class Gossip:
    """The latest ids that any client has been told of, and whose inboxes are `crowded`."""

    def __init__(self):
        self._heard, self.crowded = defaultdict(lambda: deque(maxlen=8)), set()

    def tell(self, topic, value):
        self._heard[topic].append(value)

    def pick(self, dice, topic, otherwise="nothing"):
        return dice.choice([*self._heard[topic]] or [otherwise])

    def recipient(self, dice):
        """Mail goes where there is room, or a long run would measure nothing but its backlog."""
        return dice.choice([name for name in _RECIPIENTS if name not in self.crowded] or ["nobody"])

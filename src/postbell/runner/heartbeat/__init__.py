"""The agent's side of a heartbeat: the state that each tick leaves for the next, and the built-in loop."""

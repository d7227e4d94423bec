"""Postbell's side of the Agent Client Protocol. It is a process of its own, so the runner never loads the SDK."""

"""Background work that outlasts a turn."""

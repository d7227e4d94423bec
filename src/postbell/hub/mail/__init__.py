"""Finding and reading messages, with their files, gates and attempts."""

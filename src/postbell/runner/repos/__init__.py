"""Work in git: the repository at `url`, the runner's own copy of it, and the clone that a run works in."""

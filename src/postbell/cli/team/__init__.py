"""Set up the team."""

"""Work on what you were sent."""

"""Direct what you sent."""

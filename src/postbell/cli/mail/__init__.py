"""Send and read mail."""

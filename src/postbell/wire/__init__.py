"""The types and errors that the hub and its clients share, a module per noun."""

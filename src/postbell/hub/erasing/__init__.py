"""Erasing mail: on an admin's word, or when it is older than `keep_days`."""

"""The team at a glance, for `status`, metrics and the console."""

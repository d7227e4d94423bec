"""Agents, their runs and heartbeats, and the hub's half of the runner protocol."""

"""Telling people: alerts, their channels, and the outbox."""

"""The verbs of senders and recipients, and what the clock does to their mail."""

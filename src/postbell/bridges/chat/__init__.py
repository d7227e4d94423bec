"""Two-way chat: a module for each service, and what they share. A hub with no bot never imports this."""

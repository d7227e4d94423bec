"""The only code that puts mail in an inbox or writes to a delivery, and the breakers that mail can trip."""

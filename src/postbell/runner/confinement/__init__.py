"""What keeps a run from a better token than its own: which places it may use, and the means of holding it to them."""

"""The rules, a module per noun. The hub knows no HTTP and no processes, and is told the time."""

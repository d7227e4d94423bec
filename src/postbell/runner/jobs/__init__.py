"""Background jobs on the machine that runs them. The hub keeps the record; these modules keep the processes."""

"""What every rule is built from: an act, its caller, the audit's chain, settings and members."""

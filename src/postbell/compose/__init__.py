"""Where the two sides meet: behind `up`, and the maintenance commands that open a store directly."""

"""The optimiser for large environments without chance: search for plans from each start."""

"""The optimiser for large deterministic environments: search for plans from each start."""

"""The optimiser for large deterministic environments, which searches for action sequences."""

"""The optimiser for environments whose states recur: sample a table, and solve it."""

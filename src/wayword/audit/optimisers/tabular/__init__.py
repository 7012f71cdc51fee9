"""The optimiser for environments whose states recur: estimate a tabular MDP, and solve it."""

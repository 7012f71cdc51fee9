"""Expand a grid of runs, execute it, and tabulate the results."""

"""Run a study, which is a grid of training runs, locally or on Ray, and tabulate its results."""

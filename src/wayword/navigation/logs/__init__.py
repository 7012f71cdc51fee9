"""Collect, store, import and export logs: datasets of trajectories for offline training."""

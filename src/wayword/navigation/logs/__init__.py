"""Collect, store, import and export logs of trajectories, which can be read without the map."""

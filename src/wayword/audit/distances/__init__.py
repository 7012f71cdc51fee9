"""Distances between two rewards, which ignore what does not change the order of policies."""

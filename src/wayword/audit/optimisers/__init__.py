"""Optimisers, which propose policies for the evaluation to play."""

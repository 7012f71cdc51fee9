"""Shaping rewards: the rules, the learned models, the repairs and the wrappers that add them."""

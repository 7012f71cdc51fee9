"""Shaping rewards, from hand-written rules or from models, and the wrappers that add them."""

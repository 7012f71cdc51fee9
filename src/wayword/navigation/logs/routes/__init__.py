"""Import a user's own routes: dense, noisy poses from a building that has no graph."""

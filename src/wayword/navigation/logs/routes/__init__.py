"""Import routes that a user recorded: dense, noisy poses from a building that has no graph."""

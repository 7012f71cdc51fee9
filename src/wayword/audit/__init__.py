"""Look for the episode that earns a reward without doing the task."""

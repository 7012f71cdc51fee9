"""Score agents, compare them with each other and with untrained baselines, and draw episodes."""

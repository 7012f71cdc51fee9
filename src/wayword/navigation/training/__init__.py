"""Train an agent from logged episodes: settings, reward tokens, batches and the update."""

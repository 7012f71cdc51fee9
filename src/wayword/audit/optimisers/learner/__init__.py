"""The optimiser for environments that are too large to solve. It trains PPO, as a user would."""

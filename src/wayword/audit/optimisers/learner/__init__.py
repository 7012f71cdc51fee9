"""The optimiser for environments that are too large to solve: train PPO, as a user would."""

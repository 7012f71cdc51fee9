"""The built-in agents, and the Protocol that both they and a user's agent meet."""

"""The built-in agents, and the `Agent` Protocol that every agent implements."""

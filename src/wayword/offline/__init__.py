"""Navigation agents, trained offline from logs."""

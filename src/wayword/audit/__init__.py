"""Find out whether maximising a reward does the task, and explain why if it does not."""

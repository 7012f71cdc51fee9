"""Add a user's instruction to any environment, as sentences that each have a predicate."""

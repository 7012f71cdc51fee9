"""The environments of online learning, and the transitions that a batch of them produces."""

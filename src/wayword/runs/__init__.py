"""The run folder: its config, metrics, checkpoint and progress."""

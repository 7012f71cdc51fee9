"""Rewards in parts: what matches an instruction, and how a match is paid."""

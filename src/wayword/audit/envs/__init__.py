"""Wrappers through which the audit steps and inspects an environment and its reward."""

"""Whole data folders: fetch one, check one, or make one from a table of routes."""

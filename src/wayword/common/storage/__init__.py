"""Readers for text, JSON and tables, atomic writes, downloads and caches."""

"""Distances between two rewards, which ignore differences that leave policies ranked the same."""

"""Levels: their values, their names, how they are matched, and sums for each."""

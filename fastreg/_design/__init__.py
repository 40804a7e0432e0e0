"""A model's columns as plain data."""

"""Batch descent."""

"""Versioned state, JSON, and writing a file whole or not at all."""

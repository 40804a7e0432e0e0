"""Stored pickles name this module."""

from fastreg._models.fitting import fit_table, ols

__all__ = ["fit_table", "ols"]

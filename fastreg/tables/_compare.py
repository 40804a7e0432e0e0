"""Stored pickles name this module."""

from fastreg._report.comparison import compare

__all__ = ["compare"]

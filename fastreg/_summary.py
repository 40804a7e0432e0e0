"""Stored pickles name this module."""

from fastreg._report.summary import Summary, WaldTest

__all__ = ["Summary", "WaldTest"]

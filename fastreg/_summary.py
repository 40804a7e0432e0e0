"""Stored pickles name this module."""

from fastreg._report.records import WaldTest
from fastreg._report.summary import Summary

__all__ = ["Summary", "WaldTest"]

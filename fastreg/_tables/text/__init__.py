"""Delimited text and workbooks, which alone have spellings: layout, numbers, dates and levels."""

"""What a cell's text means: numbers, dates and levels."""

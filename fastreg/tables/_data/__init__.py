"""From frames and files to batches of numbers and codes."""

"""From batches of rows to a fit, in a fixed few reads."""

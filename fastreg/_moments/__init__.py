"""From rows to scaled sums, at the precision that the data need."""

"""From sums or sweeps to coefficients. No ISA or data frame is known here."""

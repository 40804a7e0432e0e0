"""From rows to moments, and from moments to coefficients. No ISA or frame is known here."""

"""Double-double arrays, units, types and checks on options."""

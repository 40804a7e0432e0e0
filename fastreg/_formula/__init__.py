"""A model's columns as plain data: formulas, terms and their design."""

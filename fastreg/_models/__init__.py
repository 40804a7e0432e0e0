"""From a formula and a table to a fitted TableModel."""

"""Fixed effects: their graph, absorbing them, and their values."""

"""The normal equation, and what to do when columns are dependent."""

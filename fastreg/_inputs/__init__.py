"""Arrays and frames become checked views, once."""

"""Many small fits in one call, for groups or windows of rows."""

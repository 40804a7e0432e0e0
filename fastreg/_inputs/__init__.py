"""Arrays, data frames and Dask collections become checked sources of rows."""

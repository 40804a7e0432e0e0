"""Whatever holds a table becomes batches of typed columns."""

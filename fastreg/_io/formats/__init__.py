"""Where a table's cells come from: delimited text, workbooks, Parquet and frames."""

"""Where a table's cells come from: delimited text, workbooks, Parquet files and data frames."""

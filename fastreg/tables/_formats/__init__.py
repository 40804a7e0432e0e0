"""Where a table's rows come from: delimited text, Parquet files and data frames."""

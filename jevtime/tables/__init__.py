"""A file's rows: delimited text, JSON, a workbook or Parquet."""

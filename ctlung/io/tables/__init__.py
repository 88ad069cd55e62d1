"""CSV, workbook and Parquet files."""

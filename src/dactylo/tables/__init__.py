"""Reading and writing users' tables: CSV, TSV, JSON, Parquet, xlsx, fastText and folders."""

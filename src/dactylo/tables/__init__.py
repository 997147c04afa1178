"""Reading and writing users' tables: CSV, TSV, JSON, Parquet and xlsx."""

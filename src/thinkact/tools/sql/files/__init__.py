"""Reading data files, as people save them, into typed DuckDB tables."""

"""Parsing delimited text, Excel and Parquet into typed columns."""

"""Conversion of files and platform exports to post records. The entry point is `reader.read_records`.

sources -> containers -> formats (CSV, JSON, Parquet, Excel) -> RawBatch -> column_roles -> post_builder -> RecordBatch
"""

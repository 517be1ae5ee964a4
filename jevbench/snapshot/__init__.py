"""Imported logs, frozen as Parquet tables and a manifest."""

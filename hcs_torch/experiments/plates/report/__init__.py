"""The summary and the report of ``plates``."""

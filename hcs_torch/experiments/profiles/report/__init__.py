"""The summary and the report of ``profiles``."""

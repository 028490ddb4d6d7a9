"""The summary and the report of ``images``."""

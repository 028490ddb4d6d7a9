"""The summary and the report of ``mram``."""

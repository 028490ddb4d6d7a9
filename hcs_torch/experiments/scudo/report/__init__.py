"""The summary and the report of ``scudo``."""

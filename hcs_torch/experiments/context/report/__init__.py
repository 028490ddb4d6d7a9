"""The summary and the report of ``context``."""

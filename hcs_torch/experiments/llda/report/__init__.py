"""The summary and the report of ``llda``."""

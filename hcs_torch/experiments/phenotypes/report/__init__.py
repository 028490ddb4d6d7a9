"""The summary and the report of ``phenotypes``."""

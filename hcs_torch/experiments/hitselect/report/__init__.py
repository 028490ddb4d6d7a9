"""The summary and the report of ``hitselect``."""

"""The counts in words and figures."""

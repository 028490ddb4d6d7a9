"""The curves in words and figures."""

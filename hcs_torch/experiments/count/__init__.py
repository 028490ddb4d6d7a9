"""Counting the guides of a pooled screen in its sequencing reads."""

"""Benchmarks of ``count``."""

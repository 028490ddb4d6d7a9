"""Benchmarks of ``profiles``."""

"""Benchmarks of ``llda``."""

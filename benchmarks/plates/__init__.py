"""Benchmarks of ``plates``."""

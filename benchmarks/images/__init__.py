"""Benchmarks of ``images``."""

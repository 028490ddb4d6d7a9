"""Benchmarks of ``doses``."""

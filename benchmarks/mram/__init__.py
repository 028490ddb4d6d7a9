"""Benchmarks of ``mram``."""

"""Benchmarks of ``scudo``."""

"""Benchmarks of ``context``."""

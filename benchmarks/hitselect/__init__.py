"""Benchmarks of ``hitselect``."""

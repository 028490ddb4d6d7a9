"""Benchmarks of ``phenotypes``."""

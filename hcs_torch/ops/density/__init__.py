"""Distributions of single cells: boundaries, mixtures and distances."""

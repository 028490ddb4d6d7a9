"""Rank signatures of expression profiles, and the distances between them."""

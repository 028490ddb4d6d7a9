"""Labeled LDA, and the counts that it models."""

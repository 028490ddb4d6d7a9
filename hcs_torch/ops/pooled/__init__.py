"""Pooled screens: from guide counts to gene scores and p-values."""

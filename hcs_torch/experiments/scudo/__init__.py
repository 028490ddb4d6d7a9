"""SCUDO: maps and diagnosis from each sample's own rank-based signature (Lauria et al. 2015)."""

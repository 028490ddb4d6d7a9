"""Unsupervised single-cell phenotyping (Hussain et al. 2017)."""

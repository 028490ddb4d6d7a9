"""Plates of wells: normalisation and quality."""

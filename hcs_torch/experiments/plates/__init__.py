"""Hits of an arrayed screen, with an FDR and without training genes."""

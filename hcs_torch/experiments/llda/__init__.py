"""Labeled LDA: drug mechanisms and their genes from chemogenomic profiles."""

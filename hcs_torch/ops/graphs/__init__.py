"""Graphs: maps, centrality and Steiner trees."""

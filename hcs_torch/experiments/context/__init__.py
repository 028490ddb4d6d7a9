"""Hit lists in pathways and networks."""

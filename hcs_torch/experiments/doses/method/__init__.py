"""From wells to curves."""

"""Well profiles: normalising and whitening them, mean average precision, and its null from hidden controls."""

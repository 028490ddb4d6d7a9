"""Statistics of ranks: running sums, gene scores, AUCs and enrichment."""

"""HiTSelect (Diaz et al. 2015): from the guide counts of a pooled screen to ranked genes with an FDR."""

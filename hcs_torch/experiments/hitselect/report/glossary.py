"""What the columns and the terms of HiTSelect's report mean."""

from hcs_torch.report import Column

TERMS = {
    "enriched": "Cells that lost the gene became commoner: losing it helps them, or makes them resistant.",
    "depleted": "Cells that lost the gene became rarer: they need it, or losing it makes them sensitive.",
    "contrast": "A comparison of treated samples with their controls.",
    "active guide": "A guide that by itself moved clearly in the gene's direction.",
    "sub-pool": "A part of the library that was cloned or sequenced by itself, and so has a depth of its own.",
    "RIGER": "An older method that asks whether a gene's guides gather at one end of the list of all guides.",
    "RSA": "An older method that scores a gene by its best few guides, so that one alone can carry it.",
    "Pareto": "A gene beats another if it has both the larger effect and more active guides.",
    "pseudo-count": "A few reads added to every count, so that a guide with none has a finite ratio.",
    "seed": "Bases 2 to 8 of a hairpin's guide strand, which alone can silence other genes than its target.",
    "neutral": "Doing nothing in this screen.",
    "ln": "Natural logarithm: 0.69 is twice as much, and -0.69 is half as much.",
}

COLUMNS: dict[str, Column | str] = {
    "direction": f"Enriched: {TERMS['enriched']} Depleted: {TERMS['depleted']}",
    "effect": Column("Effect (ln)", f"The change from the controls. {TERMS['ln']}"),
    "se": Column("SE (ln)", "The standard error of the effect: the truth is usually within two of these."),
    "active": Column("Active guides", "How many of its guides moved clearly in this direction, each by itself."),
    "score": Column("Pareto score", "How many genes it beats in effect and in active guides; a draw counts half."),
    "pareto_rank": Column("Pareto rank", "Its rank by the Pareto score alone, which favours genes with many guides."),
    "riger_rank": Column("RIGER rank", f"Its rank by RIGER. {TERMS['RIGER']}"),
    "rsa_rank": Column("RSA rank", f"Its rank by RSA. {TERMS['RSA']}"),
    "list_overlap": "What the authors' application prints as an FDR: how far the two directions' rankings overlap.",
    "copy_number_shift": Column(
        "Copy-number shift (ln)", "The part put down to copy number, and taken off the effect."
    ),
    "gene_a": Column("Gene A", "One gene of the pair, whichever place its guide had."),
    "gene_b": Column("Gene B", "The other gene of the pair."),
    "pair": "Two genes that were lost together.",
    "partner": "The gene that was lost together with this one.",
    "interaction": Column("Interaction (ln)", "The pair's effect less the expected one. Negative is more lethal."),
    "log2_interaction": Column("Interaction (log2)", "The same in doublings: -1 is half as many cells as expected."),
    "expected": Column("Expected (ln)", "The effect that the pair would have if its genes did not interact."),
    "transcript": "The transcript, as the FASTA file names it.",
    "matched": Column("Active seeds", "The seeds of the hairpins that moved most which match the transcript."),
    "depth": Column("Reads a guide", "The mean count. 200 or more are usual."),
    "zero_share": Column("No read", "The share of the guides that have no read in this sample.", percent=True),
    "noise": Column("Noise (ln)", "How far this sample's guides scatter about the truth, judged by its replicates."),
    "weight": Column("Weight", "Its share of its group's mean: the noisier, the less.", percent=True),
    "verdict": "Good; noisy; swapped, if it looks like the other side; or doubtful, if its replicate may be at fault.",
    "role": "Which side of the contrast the sample is on.",
    "method": "How the genes were ranked. All three start from the same guide effects.",
    "methods": "The methods whose lists are laid over each other.",
    "listed": Column("Genes compared", "The length of the list: so many of the first genes, be they hits or not."),
    "called": Column("Of them, hits", "How many of those pass this run's FDR."),
    "single_guide": Column("On one guide", "The share of the list that has at most one active guide.", percent=True),
    "shared": Column("In all lists", "How many genes these methods' lists have in common."),
    "mcc": Column("MCC", "Matthews' correlation of the list with the known hits: 1 is perfect, and 0 is chance."),
    "genes": Column("Genes", "The number of genes."),
    "enriched": f"The number of enriched hits. {TERMS['enriched']}",
    "depleted": f"The number of depleted hits. {TERMS['depleted']}",
    "first_enriched": "The enriched hits with the best ranks.",
    "first_depleted": "The depleted hits with the best ranks.",
    "control": "The samples that the treated ones are set against.",
    "treated": "The samples whose change is measured.",
}

GUIDE_COLUMNS = {
    "control": Column("Control reads", "The guide's count in the controls, with samples scaled to one depth."),
    "treated": Column("Treated reads", "The guide's count in the treated samples, scaled likewise."),
    "active": Column("Active", "The direction in which this guide moved clearly by itself, if it did."),
}
RANK_BY_P = Column("Rank", "The place by p-value, and among equal ones by Pareto score; 1 is the strongest.")
REPLICATE = "The guide's log2 fold change in this replicate alone."

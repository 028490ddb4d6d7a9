"""What the columns and terms of M-RAM's report mean."""

from hcs_torch.arrayed.report import PLATE_COLUMNS
from hcs_torch.report import Column

METHOD_NAMES = {
    "mram": "discriminant",
    "mram_optimal": "optimal Lasso",
    "mram_selective": "selective Lasso",
    "second_best": "second-best reagent",
    "driger": "dRIGER",
    "rsa": "RSA",
    "quartile": "quartiles",
}

COLUMNS = {
    **PLATE_COLUMNS,
    "training_set": Column("Set", "A set of known genes, from which the phenotype is learnt."),
    "genes": Column("Genes", "The set's genes that were screened."),
    "auc": Column("AUC", "How often a known gene, hidden from training, ranks above another gene. 0.5 is chance."),
    "se": Column("SE", "The standard error of the AUC. Methods within two of these of each other may be equally good."),
    "seen": Column("Seen", "Whether the screen finds the set's hidden genes clearly more often than chance would."),
    "new_hits": Column("Most alike", "The hits outside the set that look most like it."),
    "method": Column("Method", "The way of ranking genes. The last four use the best one or three features."),
    "score": Column("Score", "How much the gene looks like the set; below 0, it looks like the opposite."),
    "in_training_set": Column("Known", "Whether the gene is in the set, and so helped to train the ranking."),
    "left_out_rank": Column("Rank when hidden", "A known gene's rank by the model that was trained without it."),
    "end": Column("End", "Top: like the known genes. Bottom: their opposite."),
    "hit": Column("Hit", "Whether the gene's reagents stand out towards the set or its opposite, at an FDR of 5%."),
    "kind": Column("Kind", "A known gene, a new hit or another gene."),
    "control": Column("Control", "The control, as the layout names it."),
    "weight": Column("Weight", "Above 0, a high value speaks for the set; below 0, a low one does."),
    "share": Column("Share", "The feature's part in setting the known genes apart from the rest.", percent=True),
    "model": Column("Model", "The Lasso that predicts best (optimal), or the simplest nearly as good (selective)."),
    "scaled_weight": Column("Weight (%)", "The feature's share of the model's summed absolute weights."),
    "readout": Column("Readout", "The stain or channel that a feature comes from, with its time if there are several."),
    "selected": Column("Features selected", "How many of the readout's features the Lasso uses."),
    "lambda": Column("Penalty λ", "The larger it is, the fewer features the Lasso keeps."),
    "cv_error": Column("Error", "The mean squared error on genes that the model was not trained on."),
    "features": Column("Features", "How many features the model uses."),
    "entropy": Column("Entropy", "How widely the selected features spread over readouts and times; 0 is one of them."),
    "entropy_p": Column("p", "How often as many random features would gather in so few readouts and times."),
    "others": Column("Share of other genes", "The share of other genes that rank above the cut."),
    "found": Column("Share of known genes", "The share of hidden known genes that rank above the cut."),
    "value": Column("z", "The mean of the reagent's wells, in standard deviations from the plates' centre."),
    "reagent_rank": Column("Rank of the reagent", "Its place among all reagents; 1 is the highest value."),
    "place": Column("Place among all reagents", "Counted from the end at which the walk starts."),
    "running_sum": Column("Running sum", "It rises at the gene's reagents and falls at all others."),
    "start": Column("From", "The end of the list at which the walk starts."),
    "dnes": Column("dNES", "The gene's dRIGER score, over that of random genes with as many reagents."),
}

TERMS = {
    "discriminant": "A weighted sum of all features that best sets the known genes apart from the rest.",
    "dRIGER": "A score for how consistently a gene's reagents gather at one end of a feature's ranking.",
    "RSA": "Redundant siRNA activity: how unlikely it is that a gene's best reagents rank so high by chance.",
    "off-target": "An effect of a reagent on a gene other than the one it was made for.",
    "readout": "A stain or channel, from which several features may be measured.",
}

"""What the columns and terms of SCUDO's report mean."""

from hcs_torch.report import Column
from hcs_torch.report.glossary import Columns

TERMS = {
    "signature": "A sample's highest and lowest genes, of those that were selected.",
    "marker": "A gene that ranks higher or lower in one group of the training samples than in the others.",
    "cluster": "Samples that are joined to each other on the map more than to the rest.",
    "confidence": "The probability that the predicted group is right, learnt from left-out training samples.",
    "sure": "A confidence of 90% or more, in a sample that is as close to a group as training samples usually are.",
    "doubtful": "The most likely group is given, but the confidence is under 90%, or the sample is unusual.",
    "unlike": "The sample resembles none of the training groups, so it gets no prediction.",
    "consensus": "The signature of a whole group: the genes whose summed ranks are highest and lowest.",
}

COLUMNS: Columns = {
    "set": "Whether the model learnt from this sample (training) or only met it afterwards (new).",
    "group": Column("Given group", "The group that the labels give."),
    "known": Column("Known group", "The group that you gave with the key known, to name the clusters."),
    "predicted": "The most likely group; empty if the sample is unlike all. A training sample's is cross-validated.",
    "confidence": Column("Confidence", TERMS["confidence"] + " It is 0 where there is no prediction.", percent=True),
    "status": " ".join(f"{name.capitalize()}: {TERMS[name]}" for name in ("sure", "doubtful", "unlike")),
    "reason": "Why the call is not sure.",
    "fold": "The part of the training set with which this sample was left out.",
    "batch": "The sample's value in the column fold_by.",
    "score": "The group's share of the sample's scores. By the default rule, it is the group's probability.",
    "candidate": Column("Group", "One of the training groups."),
    "call": "Whether the prediction is the given group.",
    "on": Column("Judged on", "Left-out training samples (cross-validation), or the new samples that have labels."),
    "samples": "The number of samples.",
    "right": "Samples that got their given group. One without a prediction counts as wrong.",
    "accuracy": Column("Accuracy", "The share of samples that got their given group.", percent=True),
    "balanced_accuracy": Column("Balanced accuracy", "The accuracy, with each group counting equally.", percent=True),
    "bcm": Column("BCM", "Belief confusion metric: the mean score that samples give their own group. 1 is perfect."),
    "ccem": Column(
        "CCEM", "Correct class enrichment: high if right calls score high and wrong ones low. 1 is perfect."
    ),
    "largest_group": Column("Largest group", "The accuracy of always naming the largest group.", percent=True),
    "alpha": "Genes with a p-value up to this were selected.",
    "n_up": Column("Genes up", "The highest genes in a signature."),
    "n_down": Column("Genes down", "The lowest genes in a signature."),
    "genes": "The number of selected genes.",
    "chosen": "Whether the model uses this setting.",
    "cluster": TERMS["cluster"] + " They are numbered by size.",
    "cluster_name": "The name that the vote gave the sample's cluster.",
    "name": "The cluster's name; mixed if none has over half the votes.",
    "votes": "Votes for that name.",
    "voters": "The samples or genes that voted.",
    "named_by": "What voted: labels, predictions, known samples or disease genes.",
    "edges": "The number of samples that this one is joined to.",
    "neighbour": "A sample on the same map.",
    "distance": "How far two samples' signatures disagree, from 0 (the same) to 2 (opposite), less the map's least.",
    "side": "Whether the gene is among the highest (up) or the lowest (down).",
    "position": "The place at that end of the signature; 1 is the most extreme.",
    "p": Column("p", "Of a difference between the groups. The gene was chosen for it, so it overstates the evidence."),
    "adjusted_p": Column("Adjusted p", "The p-value after allowing for all the genes that could have been chosen."),
    "among": Column("Samples of", "The given group or, without labels, the predicted group or the cluster."),
    "highest_in": "The samples in which the gene ranks highest on average.",
    "lowest_in": "The samples in which the gene ranks lowest on average.",
    "height": Column("Rank in the sample (%)", "Among the selected genes: 100 is the highest, and 0 the lowest."),
    "in_up": Column("In up signature", "The share of samples that have the gene among their highest.", percent=True),
    "in_down": Column("In down signature", "The share of samples that have it among their lowest.", percent=True),
}

"""What the columns and the terms of Labeled LDA's report mean."""

from hcs_torch.report import Column

TERMS = {
    "topic": "A set of genes that the same drugs make sensitive, each with a weight: a likely shared mechanism.",
    "unexplained": "The share of an experiment's hits, by weight, that its topics do not predict even within tenfold.",
    "MDL": "Minimum description length: a fit's misfit plus a price for each topic. Lower is better.",
    "pleiotropic": "Sensitive under several mechanisms, as drug pumps are.",
    "fitness defect": "How much worse a strain grows with the drug than without, in squared standard deviations.",
}

COLUMNS = {
    "experiment": Column("Experiment", "One screen of one drug: a column of the input."),
    "hits": Column("Hits", "The number of genes that stand out as sensitive in this experiment."),
    "topic": Column("Topic", TERMS["topic"] + " Empty where none is shared."),
    "share": Column("Share", "How much of the experiment's response this topic accounts for.", percent=True),
    "nearest": Column("Nearest", "The experiment with the most similar hits. Empty if none is closer than chance."),
    "neighbour": Column("Neighbour", "An experiment with similar hits. Only the first was tested against chance."),
    "similarity": Column("Similarity", "How alike two experiments are: 0 is nothing in common, and 1 is the same."),
    "chance": Column("Chance", "The similarity that shuffled genes or noisy strains reach; a neighbour must beat it."),
    "function": Column("Function", "A category of the annotations; for a topic or an experiment, its likeliest."),
    "unexplained": Column("Unexplained", TERMS["unexplained"], percent=True),
    "outside": Column("Outside", "The share of the hits, by weight, on genes that the model lacks.", percent=True),
    "novel": Column("Novel", "Whether over half is unexplained: a hint that the compound acts in a new way."),
    "experiments": Column("Experiments", "The number of experiments that have this topic."),
    "genes": Column("Top genes", "The genes with the most weight in the topic, the heaviest first."),
    "probability": Column("Weight", "The share of the topic or experiment that falls on this row.", percent=True),
    "enrichment": Column("Enrichment", "How many times likelier the function is here than over all topics."),
    "count": Column("Strength", "The hit's weight among those of its experiment; a stronger response weighs more."),
    "z": Column("z", "How many standard deviations of its experiment's noise the score lay from the middle."),
    "topics": Column("Topics", "The topics in which the gene has over 1% of the weight."),
    "topic_count": Column("Number of topics", "How many topics there are, or how many the gene weighs over 1% in."),
    "hit_in": Column("Hit in", "The number of experiments in which the gene is a hit."),
    "main_topic": Column("Main topic", "The topic in which the gene weighs most, if that is over 0.1%."),
    "treatment": Column("Treatment", "What the replicates of a group all received."),
    "topic_agreement": Column("Topic agreement", "How alike its topics and its replicates' are, from 0 to 1."),
    "hit_agreement": Column("Hit agreement", "How alike its hits and its replicates' are, from 0 to 1."),
    "disagrees": Column("Disagrees", "Whether both agreements are below 0.5, or that of the hits is below 0.1."),
    "excess": Column("MDL above the least", TERMS["MDL"]),
}

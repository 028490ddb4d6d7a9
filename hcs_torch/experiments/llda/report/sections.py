"""The sections of Labeled LDA's report."""

import numpy as np
import pandas as pd

from hcs_torch.experiments.llda.method.analysis import LldaResult
from hcs_torch.experiments.llda.options import LldaOptions
from hcs_torch.experiments.llda.report.cards import TOPIC_SHARE, Shown, cards, with_topic_names
from hcs_torch.experiments.llda.report.figures import MOST_NAMED, dendrogram, function_map, share_map
from hcs_torch.experiments.llda.report.glossary import COLUMNS, TERMS
from hcs_torch.experiments.llda.report.methods import methods
from hcs_torch.report import Column, Lines, Menu, Part, Plot, Points, Report, Section, Table

MOST_FUNCTIONS = 20  # in a figure


def sections(result: LldaResult, options: LldaOptions) -> Report:
    """Which experiments share a topic, what each topic is, and the evidence for their number."""
    shown, shares = Shown.of(result, options.top_genes), _shares(result)
    return Report(
        [
            Section("Experiments", _experiments(result, shown, shares)),
            Section("Topics", _topics(result, shown)),
            Section("Functions", _functions(result, shares)),
            Section("Number of topics", _topic_count(result, options)),
            Section("Clustering", _trees(result)),
        ],
        methods(result, options),
        cards=cards(result, shown, options.top_genes),
        columns=COLUMNS,
        terms=TERMS,
    )


def _shares(result: LldaResult) -> pd.DataFrame:
    """Experiments that have a topic, in its order, x topics."""
    grouped = result.experiments.dropna(subset="topic").sort_values(["topic", "experiment"])["experiment"]
    table = result.experiment_topics.pivot(index="experiment", columns="topic", values="share")
    return table.reindex(index=grouped, columns=result.model.topics).set_axis(result.model.topics, axis=1)


def _experiments(result: LldaResult, shown: Shown, shares: pd.DataFrame) -> list[Part]:
    caption = "An experiment that has no more in common with any other than chance gives has no nearest and no topic."
    tested = result.model.library is not None
    parts: list[Part] = [share_map(shares, result.topics["genes"])] if len(shares) else []
    parts.append(Table("Experiments", shown.experiments, caption if tested else "", True, file="experiments.csv"))
    odd = result.replicates[result.replicates["disagrees"]].drop(columns="disagrees").sort_values("hit_agreement")
    if len(odd):
        caption = "Agreement is the similarity that an experiment reaches with at least half of its replicates."
        parts.append(Table("Experiments that disagree with their replicates", odd, caption, True))
    if len(result.background):
        caption = "These came from a batch, a common response or a wild score; the check Background says which."
        strongest = result.background.sort_values("z", ascending=False, kind="stable")
        parts.append(Table("Hits that were set aside", strongest, caption, True, file="background.csv"))
    return parts


def _topics(result: LldaResult, shown: Shown) -> list[Part]:
    if shown.topics.empty:
        return []
    parts: list[Part] = [
        Table("All topics", shown.topics, wide=True, columns=TOPIC_SHARE, file="topics.csv"),
        Menu("Topic", "topic", shown.topic_parts()),
    ]
    if len(result.pleiotropic):
        columns = {"probability": "The sum of the gene's weights in these topics."}
        caption = "These genes are pleiotropic: drug pumps, or targets that several topics share."
        parts.append(Table("Genes of several topics", result.pleiotropic, caption, True, columns=columns))
    return parts


def _functions(result: LldaResult, shares: pd.DataFrame) -> list[Part]:
    model = result.model
    if not len(model.functions):
        return []
    # Each topic's first function, then each one's second, and so on.
    shown = pd.unique(np.argsort(-model.eta, axis=0)[:MOST_FUNCTIONS].ravel())[:MOST_FUNCTIONS]
    eta = pd.DataFrame(model.eta[shown], model.functions[shown], model.topics)
    parts: list[Part] = [function_map("Function profile of each topic", eta)]
    if len(shares):
        parts.append(function_map("Predicted function profile of each experiment", eta @ shares.T))
    if len(result.gene_functions):
        new = with_topic_names(result.gene_functions.query("rank == 1 and not annotated"))
        new = new[["gene", "function", "probability", "enrichment", "topic"]]
        caption = "The heaviest genes first. A prediction says what the gene's topics do, and is a lead to follow up."
        title = "Predicted functions of genes without an annotation"
        columns = {"probability": Column("Probability", "How much of the gene's topics has it.", percent=True)}
        parts += [Table(title, new, caption, True, columns=columns, file="gene_functions.csv")] if len(new) else []
    return parts


def _topic_count(result: LldaResult, options: LldaOptions) -> list[Part]:
    if len(result.mdl) < 2:
        return []
    curve = result.mdl.assign(topic_count=result.mdl["topics"], excess=result.mdl["mdl"] - result.mdl["mdl"].min())
    caption = (
        "The number with the least MDL was used. Numbers on a flat stretch are about as good."
        if options.topics
        else "The number used is that of the clusters of experiments that share hits. MDL is a second opinion, which "
        "overlooks mechanisms with few drugs. Set topics to choose another number."
    )
    layers = [
        Lines(curve, "topic_count", "excess"),
        Points(curve[curve["chosen"]], "topic_count", "excess", legend="used"),
    ]
    return [Plot("Description length", layers, caption, True, file="mdl.csv")]


def _trees(result: LldaResult) -> list[Part]:
    model = result.model
    if result.placed or not len(model.topics):
        return []
    topics = {
        "experiment": pd.Series(model.topic, model.experiments),
        "gene": pd.Series((model.beta * model.topic_shares).argmax(1) + 1, model.genes),
    }
    caption = (
        f"Those that join lower are more alike. Dots show the topic; beyond {MOST_NAMED} names, hover to read them."
    )
    figures: list[Part] = []
    for key, title in (("experiment", "Tree of the experiments"), ("gene", "Tree of the topics' top genes")):
        leaves, tree = getattr(result, f"{key}_clusters"), getattr(result, f"{key}_tree")
        if len(leaves):
            figures.append(dendrogram(title, leaves[key], leaves["leaf"], tree, topics[key][leaves[key]], caption))
    return figures

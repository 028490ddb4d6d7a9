"""The sections of Labeled LDA's report."""

import numpy as np
import pandas as pd

from hcs_torch.experiments.llda.method.analysis import LldaResult
from hcs_torch.experiments.llda.method.describe import PLEIOTROPIC
from hcs_torch.experiments.llda.options import LldaOptions
from hcs_torch.experiments.llda.report.figures import (
    MOST_NAMED,
    bars,
    dendrogram,
    function_map,
    mdl_curve,
    restart_spread,
    share_map,
)
from hcs_torch.report.page import METHOD, Choice, Figure, Part, Section, Table

MOST_TOPICS = 100  # with figures of their own
MOST_FUNCTIONS = 20  # in a figure
TOPIC_EXPERIMENTS = 30
UNEXPLAINED = (
    "Unexplained is the share of a profile that its topics do not predict, even within a factor of ten. "
    "Similarity is that of topic shares, from 0 to 1."
)


def sections(result: LldaResult, options: LldaOptions) -> list[Section]:
    """Which experiments share a topic, what each topic is, and the evidence for their number."""
    shares = result.experiment_topics["share"].to_numpy().reshape(-1, len(result.topics))
    names = result.experiment_topics["experiment"][:: len(result.topics)]
    table = pd.DataFrame(shares, names.to_numpy(), result.model.topics)
    table = table.iloc[np.lexsort((np.arange(len(shares)), shares.argmax(1)))]
    parts = [
        Section("Experiments", _experiments(result, table)),
        Section("Topics", _topics(result, table, options.top_genes)),
    ]
    if len(result.model.functions):
        parts.append(Section("Functions", _functions(result, table)))
    if not result.placed:
        parts += [Section("Topic count", _topic_count(result)), Section("Clustering", _baseline(result))]
    return [*parts, Section(METHOD, [_method(result, options)])]


def _experiments(result: LldaResult, shares: pd.DataFrame) -> list[Part]:
    parts: list[Part] = [share_map(shares, result.topics["genes"])] if len(shares) else []
    caption = UNEXPLAINED
    if result.placed:
        caption += " Outside is the share on genes that the model lacks."
    parts.append(
        Table("Each experiment's largest topic and nearest neighbour", result.experiments.round(2), caption, True)
    )
    if len(result.replicates):
        odd = result.replicates[result.replicates["disagrees"]].drop(columns="disagrees").sort_values("hit_agreement")
        caption = "Agreement is the similarity that an experiment reaches with at least half of its replicates."
        parts.append(
            Table("Experiments that disagree with their replicates", odd.round(2), caption, True)
            if len(odd)
            else "Every experiment agrees with its replicates."
        )
    return parts


def _topics(result: LldaResult, shares: pd.DataFrame, top: int) -> list[Part]:
    genes = result.topic_genes[result.topic_genes["rank"] <= top]
    shared, views = set(result.pleiotropic["gene"]), {}
    for topic, leading in zip(result.model.topics[:MOST_TOPICS], result.topics["genes"], strict=False):
        own = genes[genes["topic"] == topic]
        view: list[Part] = [
            bars(
                "Top genes", own["gene"], own["probability"], own["gene"].isin(shared), "Orange genes are pleiotropic."
            )
        ]
        if len(result.model.functions):
            own = result.topic_functions[result.topic_functions["topic"] == topic].head(min(top, MOST_FUNCTIONS))
            caption = "Orange functions are at least twice as likely as in the whole compendium."
            view.append(bars("Functions", own["function"], own["probability"], own["enrichment"] >= 2, caption))
        members = shares[topic].nlargest(TOPIC_EXPERIMENTS).round(2)
        members = members[members >= 0.1].rename_axis("experiment").reset_index(name="share")
        views[f"{topic}: {leading}"] = [*view, Table("Experiments with the most of this topic", members)]
    listed = genes.groupby("topic")["gene"].agg(", ".join).to_numpy()
    overview = result.topics.drop(columns="alpha").assign(genes=listed).round(3)
    parts: list[Part] = [
        Table("Top genes of every topic", overview, "Experiments are those in which the topic is the largest.", True),
        Choice("Topic", views),
    ]
    if len(result.pleiotropic):
        caption = f"Genes with a probability above {PLEIOTROPIC} in two topics or more, and its sum over these."
        parts.append(Table("Pleiotropic genes", result.pleiotropic.round(3), caption, True))
    return parts


def _functions(result: LldaResult, shares: pd.DataFrame) -> list[Part]:
    model = result.model
    # Each topic's first function, then each one's second, and so on.
    shown = pd.unique(np.argsort(-model.eta, axis=0)[:MOST_FUNCTIONS].ravel())[:MOST_FUNCTIONS]
    eta = pd.DataFrame(model.eta[shown], model.functions[shown], model.topics)
    parts: list[Part] = [function_map("Function profile of each topic", eta)]
    if len(shares):
        parts.append(function_map("Predicted function profile of each experiment", eta @ shares.T))
    if len(result.gene_functions):
        new = result.gene_functions.query("rank == 1 and not annotated").drop(columns=["rank", "annotated"])
        caption = "The heaviest genes first. A prediction says what the gene's topics do, and is a lead to follow up."
        if len(new):
            parts.append(Table("Predicted functions of genes without an annotation", new, caption, True))
    return parts


def _topic_count(result: LldaResult) -> list[Part]:
    chosen = result.mdl[result.mdl["chosen"]].iloc[0]
    given = "The topic count was given; set topics to a list, or unset it, to compare counts. "
    text = given if len(result.mdl) == 1 else ""
    if not np.isnan(chosen["agreement"]):
        text += (
            f"At {chosen['topics']} topics, the other starts group the experiments as the best fit does with a mean "
            f"adjusted Rand index of {chosen['agreement']:.2f} (1 is full agreement)."
        )
    return [text, mdl_curve(result.mdl, result.restarts), restart_spread(result.restarts)]


def _baseline(result: LldaResult) -> list[Part]:
    model = result.model
    figures: list[Figure] = []
    largest = {
        "experiment": pd.Series(model.shares.argmax(1) + 1, model.experiments),
        "gene": pd.Series((model.beta * model.shares.mean(0)).argmax(1) + 1, model.genes),
    }
    for key, title in (("experiment", "Experiments"), ("gene", "Top genes of the topics")):
        leaves, tree = getattr(result, f"{key}_clusters"), getattr(result, f"{key}_tree")
        if len(leaves):
            figures.append(dendrogram(title, leaves[key], leaves["leaf"], tree, largest[key][leaves[key]]))
    text = (
        "The paper's baseline on the same counts: average linkage on 1 − r. It gives each experiment and each gene one "
        f"place. Dots show the largest topic; names are shown for up to {MOST_NAMED} leaves, and otherwise on hovering."
    )
    return [text, *figures]


def _method(result: LldaResult, options: LldaOptions) -> str:
    recipe = result.recipe
    hits = {
        "defect": "Fitness defects that stand clear of their experiment's floor were taken as hits",
        "signed": f"Scores beyond 3 robust z on the {recipe.sensitive} side were taken as hits, and weighted by z²",
        "ratio": f"Log ratios beyond 3 robust z on the {recipe.sensitive} side were taken as hits, and weighted by z²",
        "counts": "Every value above 0 was taken as a count",
    }[recipe.scores]
    if recipe.cutoff is not None:
        hits = f"Scores {'above' if recipe.sensitive == 'high' else 'below'} {recipe.cutoff:g} were taken as hits"
    scaling = {"total": "scaled to a total of 1,000", "paper": "scaled to 0-100 and rounded", "none": "left unscaled"}
    text = "Fitness defects were computed against the controls. " if options.control else ""
    text += f"{hits}. Each profile was {scaling[recipe.scale]}. "
    if result.placed:
        text += "Topic shares were inferred with the saved model's topics held fixed."
    else:
        labels = (
            f"with function labels at weight {options.label_weight:g}"
            if len(result.model.functions)
            else "without labels"
        )
        text += (
            f"Latent Dirichlet allocation {labels} was fitted by variational EM from {options.restarts} "
            f"{options.start} starts for each topic count{'' if options.topics else ' near the best'} "
            f"(seed {options.seed}), and the highest bound was kept."
        )
    return text + " The model is that of Flaherty et al. (2005), Bioinformatics."

"""The look-up cards of Labeled LDA's report, and the tables that they share with its sections."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hcs_torch.experiments.llda.method.analysis import LldaResult
from hcs_torch.report import Bars, Cards, Column, Part, Plot, Table

LEAST_WEIGHT = 1e-3  # of a gene in a topic, to be listed
LEAST_SHARE = 0.01  # of a topic in an experiment, to be listed
SHOWN_FUNCTIONS = 10
TOPIC_SHARE = {"share": Column("Share", "The topic's mean share of the experiments that have a topic.", percent=True)}


def with_topic_names(table: pd.DataFrame) -> pd.DataFrame:
    """``table`` with "Topic 3" for 3, which is the name of its card."""
    return table.assign(topic=("Topic " + table["topic"].astype("string")).fillna(""))


@dataclass
class Shown:
    """A result's tables as the report shows them, the best rows first."""

    experiments: pd.DataFrame
    topics: pd.DataFrame
    top_genes: pd.DataFrame
    top_functions: pd.DataFrame | None

    @classmethod
    def of(cls, result: LldaResult, top: int) -> "Shown":
        """With the ``top`` genes of each topic."""
        genes = result.topic_genes[result.topic_genes["rank"] <= top]
        listed = genes.groupby("topic")["gene"].agg(", ".join).to_numpy()
        experiments = result.experiments.sort_values(["topic", "similarity", "hits"], ascending=[True, False, False])
        functions = result.topic_functions
        return cls(
            experiments=with_topic_names(experiments),
            topics=with_topic_names(result.topics.drop(columns="alpha").assign(genes=listed)),
            top_genes=with_topic_names(genes),
            top_functions=with_topic_names(functions[functions["rank"] <= SHOWN_FUNCTIONS]) if len(functions) else None,
        )

    def topic_parts(self) -> list[Part]:
        """What a topic is: its genes, its functions and its experiments."""
        parts: list[Part] = [Plot("Top genes", [Bars(self.top_genes, "probability", "gene", name="gene")])]
        if self.top_functions is not None:
            bars = Bars(self.top_functions, "probability", "function", name="function", hover=["enrichment"])
            parts.append(Plot("Likeliest functions", [bars]))
        members = self.experiments[self.experiments["topic"] != ""]
        columns = ["topic", "experiment", "share", "hits", "nearest", "similarity"]
        return [*parts, Table("Experiments of the topic", members[columns], wide=True, file="experiments.csv")]


def cards(result: LldaResult, shown: Shown, top: int) -> list[Cards]:
    """A card for each experiment, topic, gene and function."""
    hits = result.hits.sort_values("count", ascending=False, kind="stable")
    found = [_experiments(result, shown, hits, top), _genes(result, shown, hits)]
    if len(shown.topics):
        found.append(Cards("topic", shown.topics, shown.topic_parts(), columns=TOPIC_SHARE, file="topics.csv"))
    if len(result.topic_functions):
        by_function = with_topic_names(result.topic_functions.sort_values("probability", ascending=False))
        evidence = [Table("Topics", by_function, file="topic_functions.csv")]
        found.append(Cards("function", by_function[["function", "topic"]].drop_duplicates("function"), evidence))
    return found


def _experiments(result: LldaResult, shown: Shown, hits: pd.DataFrame, top: int) -> Cards:
    strongest = hits.groupby("experiment", observed=True).head(top)
    shares = result.experiment_topics.sort_values("share", ascending=False, kind="stable")
    shares = shares[shares["share"] >= LEAST_SHARE]
    caption = "Shares always sum to 100%, so they mean little for an experiment without a topic."
    evidence: list[Part] = [
        Plot("Strongest hits", [Bars(strongest, "count", "gene", name="gene")], file="hits.csv"),
        Table("Neighbours", result.neighbours, file="neighbours.csv"),
        Table("Topics", with_topic_names(shares), caption, file="experiment_topics.csv"),
        Table("Replicate agreement", result.replicates, file="replicates.csv"),
        Table("All hits", hits, file="hits.csv"),
    ]
    return Cards("experiment", shown.experiments, evidence, file="experiments.csv")


def _genes(result: LldaResult, shown: Shown, hits: pd.DataFrame) -> Cards:
    weights = result.topic_genes[result.topic_genes["probability"] >= LEAST_WEIGHT].drop(columns="id", errors="ignore")
    weights = with_topic_names(weights.sort_values("probability", ascending=False, kind="stable"))
    names = result.genes.union(result.model.genes, sort=False)
    genes = pd.DataFrame(
        {
            "gene": names,
            "hit_in": hits["gene"].value_counts().reindex(names, fill_value=0).to_numpy(np.int64),
            "main_topic": weights.drop_duplicates("gene").set_index("gene")["topic"].reindex(names).to_numpy(),
        }
    ).sort_values("hit_in", ascending=False, kind="stable")
    evidence: list[Part] = [
        Table("Experiments in which it is a hit", hits, file="hits.csv"),
        Table("Topics", weights, file="topic_genes.csv"),
    ]
    if len(result.gene_functions):
        functions = result.gene_functions[["gene", "function", "probability", "enrichment"]]
        functions = functions[functions["gene"].isin(weights["gene"])]
        evidence.append(Table("Functions that its topics suggest", functions, file="gene_functions.csv"))
    return Cards("gene", genes, evidence, hit=genes["gene"].isin(shown.top_genes["gene"]))

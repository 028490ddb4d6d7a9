"""The quality figures of docs/reference/llda.md: ``HCS_DATA=... python -m benchmarks.llda.quality [PART ...]``.

The drugs' mechanisms and marker genes are model-labelled.
"""

import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from benchmarks.job import real_data
from benchmarks.llda.jobs import FUNCTIONS, GIAEVER, PARSONS
from hcs_torch import InputError, llda
from hcs_torch.experiments.llda.method.analysis import LldaResult
from hcs_torch.experiments.llda.simulate import compendium, topic_counts

Rows = Iterator[dict[str, Any]]

SEEDS = range(3)


def study(name: str) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """A study's scores, the function labels, and its experiments of known mechanism. Cisplatin has next to no hits."""
    scores = pd.read_csv(real_data(name), sep="\t")
    about = pd.read_csv(real_data(f"{name.partition('_')[0]}_experiments.tsv"), sep="\t", index_col=0)
    known = about[about["mechanism"].notna() & (about["mechanism"] != "dna_crosslinker")]
    return scores, pd.read_csv(real_data(FUNCTIONS), sep="\t", dtype=str), known


def topic_shares(result: LldaResult) -> pd.DataFrame:
    """Experiments x topics."""
    return result.experiment_topics.pivot(index="experiment", columns="topic", values="share")


def marker_ranks(result: LldaResult, known: pd.DataFrame) -> dict[str, int]:
    """Each marker gene's rank in the largest topic of its class."""
    topics = topic_shares(result).groupby(known["marker_gene"]).mean().idxmax(axis=1)
    ranks = result.topic_genes.set_index(["gene", "topic"])["rank"]
    return {gene: int(ranks[gene, topic]) for gene, topic in topics.items()}


def grouping(topics: pd.Series, known: pd.DataFrame) -> float:
    """The ARI of ``topics`` against the mechanisms. An experiment without a topic is a group of its own."""
    groups = topics.reindex(known.index).astype(float)
    return adjusted_rand_score(known["mechanism"], np.where(groups.isna(), -1 - np.arange(len(groups)), groups))


def scored(result: LldaResult, known: pd.DataFrame) -> dict[str, float]:
    """Against the mechanisms: the neighbours, which ``result`` must list in full, and the topics."""
    mechanism, drug = known["mechanism"], known.get("drug", known.index.to_series())
    pairs = result.neighbours[result.neighbours["experiment"].isin(known.index)]
    pairs = pairs.assign(same=pairs["experiment"].map(mechanism) == pairs["neighbour"].map(mechanism))
    labelled = pairs[pairs["neighbour"].isin(known.index)]
    first = labelled[labelled["rank"] == 1]
    others = labelled[labelled["experiment"].map(drug) != labelled["neighbour"].map(drug)]
    return {
        "same": first["same"].sum(),
        "another": (~first["same"]).sum(),
        "other drug right": others.drop_duplicates("experiment")["same"].sum(),
        "topics": len(result.topics),
        "ARI": grouping(result.experiments.set_index("experiment")["topic"], known),
    }


def methods(name: str, topics: int) -> Rows:
    """Labeled LDA by default and with so many ``topics``, beside clustering and NMF of the same counts."""
    scores, functions, known = study(name)
    for settings in ({}, {"topics": topics, "start": "seeded"}, {"topics": topics}):
        result = llda(scores, functions, neighbours=scores.shape[1], **settings)
        markers = marker_ranks(result, known) if "marker_gene" in known else {}
        yield {"method": f"LLDA {settings}", **scored(result, known), **markers}
    yield {
        "method": "clustering",
        "ARI": grouping(result.experiment_clusters.set_index("experiment")["cluster"], known),
    }
    counts = result.hits.pivot(index="experiment", columns="gene", values="count").fillna(0)
    for loss, solver in (("frobenius", "cd"), ("kullback-leibler", "mu")):
        nmf = NMF(topics, init="nndsvda", beta_loss=loss, solver=solver, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mass = nmf.fit_transform(counts) * nmf.components_.sum(1)
        yield {"method": f"NMF {loss}", "ARI": grouping(pd.Series(mass.argmax(1), counts.index), known)}


def placing() -> Rows:
    """Giaever's experiments placed in a model without their drug, and in one without their mechanism."""
    scores, functions, known = study(GIAEVER)
    with_kin = known[known.groupby("mechanism")["drug"].transform("nunique") > 1]
    unexplained = []
    for key, table in (("drug", with_kin), ("mechanism", known)):
        parts = []
        for _, left_out in table.groupby(key):
            model = llda(scores.drop(columns=left_out.index), functions)
            parts.append(llda(scores[["orf", "gene", *left_out.index]], model=model).experiments.query("hits > 0"))
        placed = pd.concat(parts)
        same = placed["experiment"].map(known["mechanism"]) == placed["nearest"].map(known["mechanism"])
        unexplained.append(placed["unexplained"])
        yield {
            "left out": key,
            "experiments": placed["experiment"].nunique(),
            "nearest in class": same.mean(),
            "no nearest": placed["nearest"].isna().mean(),
            "median unexplained": placed["unexplained"].median(),
            "novel": placed["novel"].mean(),
        }
    is_new = np.repeat([0, 1], [len(part) for part in unexplained])
    yield {"left out": f"AUC of unexplained {roc_auc_score(is_new, pd.concat(unexplained)):.2f}"}


def related_drugs(common: float, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Scores of 6 mechanisms with 5 drugs each, all with a shared response ``common`` times their specific one."""
    rng = np.random.default_rng(seed)
    mechanism = np.arange(6).repeat(5)
    action = np.c_[np.eye(6)[mechanism], np.full(30, common)]
    effects = action @ (np.eye(7, 100).repeat(20, 1) * rng.uniform(6, 12, 2000))
    scores = effects * rng.uniform(0.8, 1.2, effects.shape) + rng.standard_normal(effects.shape)
    return pd.DataFrame(scores.T).add_suffix("x"), mechanism


def simulated() -> Rows:
    """How often the run finds the planted count, and the least overlap of a planted topic with its best fitted one."""
    designs: list[dict[str, Any]] = [
        {},
        {"mechanisms": 4, "replicates": 1, "genes": 18_000},
        {"mechanisms": 5, "drugs": 4, "replicates": 2, "genes": 6000, "effect": 8},
        {"mechanisms": 5, "drugs": 4, "genes": 500, "effect": 8},
        {"mechanisms": 6, "drugs": 15, "genes": 6000, "effect": 10},
        {"mechanisms": 10, "drugs": 1, "genes": 6000, "members": 200},
        {"mechanisms": 18, "drugs": 2, "genes": 6000},
    ]
    for design in designs:
        truths = [compendium(**design, seed=seed) for seed in SEEDS]
        picks = [len(llda(truth.scores, sensitive="high").topics) for truth in truths]
        yield {"shape": truths[0].scores.shape, "planted": truths[0].effects.shape[1], "picked": picks}
    for common in (0.5, 1, 1.5):
        picks = [len(llda(related_drugs(common, seed)[0]).topics) for seed in SEEDS]
        yield {"shape": f"related, common response {common}", "planted": 6, "picked": picks}
    for experiments, genes, topics in ((200, 1000, 6), (300, 2000, 12)):
        counts, beta = topic_counts(experiments, genes, topics)
        model = llda(pd.DataFrame(counts.T)).model
        overlap = (np.sqrt(beta[:, model.genes.astype(int)]) @ np.sqrt(model.beta)).max(1).min()
        yield {"shape": counts.T.shape, "planted": topics, "picked": [len(model.topics)], "least overlap": overlap}


def weak_panel(noise: str, size: float, mixing: float, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Defects of 600 genes that each respond to one of 5 mechanisms, and the effects (60 experiments, genes).

    The mean effect is twice ``size`` sd of the noise; ``mixing`` is the Dirichlet parameter of the mechanisms' shares.
    """
    rng = np.random.default_rng(seed)
    effects = rng.dirichlet(np.full(5, mixing), 60) @ (np.repeat(np.eye(5), 120, 1) * rng.gamma(2, size, 600))
    scores = {
        "squared": (effects + rng.standard_normal(effects.shape)).clip(0) ** 2 / 2,
        "exponential": effects + rng.exponential(1, effects.shape),
        "gamma": effects + rng.gamma(9, 1 / 3, effects.shape),
    }
    return pd.DataFrame(scores[noise].T), effects


def panels() -> Rows:
    """Focused panels in which every experiment has responses of all sizes, by how much the mechanisms mix."""
    for mixing in (0.1, 0.3, 0.6):
        rows = []
        for noise, size, seed in product(("squared", "exponential", "gamma"), (5, 15, 60), (10, 11)):
            scores, effects = weak_panel(noise, size, mixing, seed)
            with suppress(InputError):
                result, hit = llda(scores, sensitive="high"), np.zeros(effects.shape, bool)
                hit[result.hits["experiment"].astype(int), result.hits["gene"].astype(int)] = True
                rows.append((len(result.topics) == 5, hit[effects > 8].mean()))
        right, found = np.transpose(rows)
        yield {"mixing": mixing, "refused": 18 - len(rows), "5 topics": right.sum(), "found above 8 sd": found.mean()}


PARTS = {
    "giaever": lambda: methods(GIAEVER, 9),
    "parsons": lambda: methods(PARSONS, 20),
    "placing": placing,
    "simulated": simulated,
    "panels": panels,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        print(part, pd.DataFrame(PARTS[part]()).round(2).to_string(index=False, na_rep=""), "", sep="\n", flush=True)

"""The paper's labelling step: find a map's clusters, then name them by a vote."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

MIXED = "mixed"  # a cluster in which no group has a majority

DiseaseGenes = Mapping[str, Mapping[str, int]]


def find_clusters(to_landmarks: np.ndarray, landmarks: np.ndarray, limit: float, seed: int) -> np.ndarray:
    """Each sample's cluster, numbered from 1 by size, from its distances to the ``landmarks``.

    Louvain's method splits the landmarks' map. A sample without an edge in it joins the cluster that is nearest
    on average.
    """
    import networkx as nx

    among = to_landmarks[landmarks]
    source, target = np.nonzero(np.triu(among <= limit, 1))
    graph = nx.Graph()
    graph.add_weighted_edges_from(
        zip(source.tolist(), target.tolist(), (2.01 - among[source, target]).tolist(), strict=True)
    )
    found = nx.community.louvain_communities(graph, seed=seed) if len(source) else [range(len(landmarks))]
    members = sorted(sorted(community) for community in found)
    cluster = np.argmin([to_landmarks[:, community].mean(1) for community in members], 0)
    for number, community in enumerate(members):
        cluster[landmarks[community]] = number
    return np.argsort(np.argsort(-np.bincount(cluster), kind="stable"))[cluster] + 1


def name_clusters(
    samples: pd.DataFrame,
    distances: np.ndarray,
    disease_values: pd.DataFrame,
    disease_genes: DiseaseGenes,
    fallback: str,
) -> pd.DataFrame:
    """A row a cluster: its name, what named it, and the vote.

    Known samples come first, then disease genes. With neither, the column ``fallback`` of ``samples`` votes.
    """
    known = (samples["known"] != "").to_numpy()
    rows = []
    for cluster, members in samples.groupby("cluster"):
        inside = (samples["cluster"] == cluster).to_numpy()
        if (known & inside).any():
            vote = (*_majority(members["known"]), "known samples")
        elif len(disease_values) and not inside.all():
            vote = (*_gene_vote(disease_values, inside, disease_genes), "disease genes")
        elif known.any():
            nearness = pd.Series(distances[np.ix_(inside, known)].mean(0)).groupby(samples["known"][known].to_numpy())
            vote = (nearness.mean().idxmin(), 0, 0, "nearest known samples")
        elif fallback in members and members[fallback].any():
            vote = (*_majority(members[fallback]), "labels" if fallback == "group" else "predictions")
        else:
            vote = ("", 0, 0, "")
        rows.append((cluster, len(members), *vote))
    return pd.DataFrame(rows, columns=["cluster", "samples", "name", "votes", "voters", "named_by"])


def _majority(labels: pd.Series) -> tuple[str, int, int]:
    """The label that has over half the votes, its votes and all votes."""
    counts = labels[labels != ""].value_counts()
    votes, voters = int(counts.max()), int(counts.sum())
    return counts.idxmax() if 2 * votes > voters else MIXED, votes, voters


def _gene_vote(disease_values: pd.DataFrame, inside: np.ndarray, disease_genes: DiseaseGenes) -> tuple[str, int, int]:
    """A gene votes for its set if the cluster's mean differs from the other samples' in the gene's direction."""
    side = np.sign(disease_values.loc[:, inside].mean(axis=1) - disease_values.loc[:, ~inside].mean(axis=1))
    ballots = {}
    for name, directions in disease_genes.items():
        votes = (side * pd.Series(dict(directions))).dropna()
        if votes.any():
            ballots[name] = (int((votes > 0).sum()), int((votes != 0).sum()))
    if not ballots:
        return "", 0, 0
    name = max(ballots, key=lambda name: ballots[name][0] / ballots[name][1])
    ayes, voters = ballots[name]
    if 2 * ayes > voters:
        return name, ayes, voters
    if 2 * ayes == voters:
        return MIXED, ayes, voters
    return f"not {name}" if len(ballots) == 1 else "none of the sets", voters - ayes, voters

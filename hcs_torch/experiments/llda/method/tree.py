"""Hierarchical clustering by average linkage on 1 - r: the paper's baseline, and where our topics begin."""

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from torch import Tensor

from hcs_torch.ops.topics.profiles import correlation_distances

UNRELATED = 0.8  # the distance beyond which two clusters are different mechanisms
# Related drugs are all closer than that. Their cluster is cut again if it falls into clear parts.
DOMINANT = 0.4  # of the experiments; what so many have in common is the background of the compendium
ALIKE = 0.2  # a cluster no wider than this is one mechanism, as replicates differ as much
FINER_CUTS = (0.8, 0.6, 0.4)  # of a cluster's width
CLEAR = 0.6  # mean silhouette: the next part is then 2.5 times as far from an experiment as its own


def distances_of(profiles: Tensor) -> np.ndarray:
    """1 - r between the rows of ``profiles``, rounded so that devices agree."""
    return correlation_distances(profiles).double().cpu().numpy().round(5)


def linkage(distances: np.ndarray) -> np.ndarray:
    """SciPy's linkage matrix."""
    return hierarchy.linkage(squareform(distances, checks=False), "average") if len(distances) > 1 else np.empty((0, 4))


def cut_into(tree: np.ndarray, count: int) -> np.ndarray:
    """Each leaf's cluster, from 0, among exactly ``count``, also where merges tie."""
    if count > len(tree):
        return np.arange(len(tree) + 1)
    by_step = tree.copy()
    by_step[:, 2] = np.arange(len(tree))
    return hierarchy.fcluster(by_step, len(tree) - count + 0.5, "distance").astype(np.int64) - 1


def clusters_within(distances: np.ndarray, width: float) -> list[np.ndarray]:
    """The members of each cluster, where the tree is cut at ``width``."""
    if len(distances) < 2:
        return [np.arange(1)] * len(distances)
    return _members(hierarchy.fcluster(linkage(distances), width, "distance"))


def mechanisms(distances: np.ndarray, treatments: np.ndarray) -> np.ndarray:
    """Each experiment's cluster, from 0. ``treatments`` (experiments,) is the same number for replicates."""
    pending, final = clusters_within(distances, UNRELATED), []
    while pending:
        members = pending.pop()
        dominant = len(members) >= DOMINANT * len(distances)
        if dominant and (parts := _clear_parts(distances[np.ix_(members, members)], treatments[members])):
            pending += [members[part] for part in parts]
        else:
            final.append(members)
    clusters = np.empty(len(distances), np.int64)
    for number, members in enumerate(final):
        clusters[members] = number
    return clusters


def _members(clusters: np.ndarray) -> list[np.ndarray]:
    return [np.flatnonzero(clusters == number) for number in np.unique(clusters)]


def _clear_parts(distances: np.ndarray, treatments: np.ndarray) -> list[np.ndarray]:
    """The clearest division of a cluster, if it has one that does more than part replicate groups or trim outliers."""
    tree = linkage(distances)
    if not len(tree) or (width := tree[-1, 2]) <= ALIKE:
        return []
    divisions = (_members(hierarchy.fcluster(tree, share * width, "distance")) for share in FINER_CUTS)
    scored = [
        (_silhouette(distances, parts), parts)
        for parts in divisions
        if sum(len(set(treatments[part])) > 1 for part in parts) > 1 and 3 * max(map(len, parts)) <= 2 * len(distances)
    ]
    silhouette, parts = max(scored, key=lambda pair: pair[0], default=(0.0, []))
    return parts if silhouette > CLEAR else []


def _silhouette(distances: np.ndarray, parts: list[np.ndarray]) -> float:
    """Rousseeuw's, in which an experiment that is alone counts as 0."""
    to_parts = np.stack([distances[:, part].mean(1) for part in parts], 1)
    total = 0.0
    for number, part in enumerate(parts):
        if len(part) > 1:
            within = to_parts[part, number] * len(part) / (len(part) - 1)
            between = np.delete(to_parts[part], number, 1).min(1)
            total += ((between - within) / np.maximum(between, within)).sum()
    return total / len(distances)


def baseline(distances: np.ndarray, names: pd.Index, key: str, clusters: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The ``names`` in so many ``clusters``, and the merges of their tree."""
    if len(names) < 2:
        return pd.DataFrame(), pd.DataFrame()
    tree = linkage(distances)
    leaves = {key: names, "cluster": cut_into(tree, clusters) + 1, "leaf": hierarchy.leaves_list(tree).argsort() + 1}
    merges = pd.DataFrame(tree, columns=["left", "right", "distance", "size"])
    return pd.DataFrame(leaves), merges.astype(dict.fromkeys(["left", "right", "size"], np.int64))

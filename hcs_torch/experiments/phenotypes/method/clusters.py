"""Phenotypes: clusters of cells in the space of their principal components, and what sets each apart."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import counted
from hcs_torch.experiments.phenotypes.method.cells import Cells, Scale, some_rows
from hcs_torch.experiments.phenotypes.method.model import ClusterModel
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.ops.blocks import parallel_map
from hcs_torch.ops.density.mixture import MixtureFits, fit_mixtures
from hcs_torch.ops.density.pca import principal_components

Z_CLIP = 10.0  # so that one wild feature cannot own the variance
RIDGE = 0.01  # of the mean variance; with the usual 1e-6, components collapse onto the values of a count
POLISH = 1e-4  # the usual tolerance is coarser than the BIC of one more component, and leaves the choice to the seed
TREES, TREE_CELLS = 60, 800  # enough to rank features, in a fraction of a second
DESCRIBED_CELLS = 1500  # of each cluster
CLEAR_EFFECT = 0.5  # SDs; a smaller difference does not describe a cluster
LIKE_CONTROLS = 0.5  # a cluster with no larger mean z-score is the tail that normal cells have too
TYPICAL_CELLS = 10
MAP_COMPONENTS = 4


class Clustered(NamedTuple):
    """The clusters, and each cell's (0 if it has none)."""

    model: ClusterModel
    cluster: np.ndarray
    density: np.ndarray  # log density in its own component
    bic: pd.DataFrame


class _Attempt(NamedTuple):
    """The cells as one of the fitted mixtures assigns them."""

    fit: int
    found: Clustered
    cells: np.ndarray  # in each component


def fit_clusters(scores: Tensor, sizes: Sequence[int], starts: int, seed: int) -> MixtureFits:
    """Mixtures of principal-component ``scores``."""
    ridge = RIDGE * float(scores.var(0, correction=0).mean()) or RIDGE
    return fit_mixtures(scores, sizes, starts, ridge, seed, POLISH)


def find_clusters(
    cells: Cells, rows: np.ndarray, features: list[str], scale: Scale, options: PhenotypesOptions
) -> Clustered | str:
    """Cluster the cells ``rows``; or say why they form no two clusters."""
    least = options.min_cluster_cells
    if len(rows) < 2 * least:
        return f"{counted(len(rows), 'cell')} cannot fill two clusters of {least:,}"
    x = cells.z(some_rows(rows, options.cluster_cells, options.seed), features, scale).clamp_(-Z_CLIP, Z_CLIP)
    components = principal_components(x, options.variance, options.max_components)
    if (held := float(components.shares.sum())) < options.variance - 0.01:
        cells.ledger.note(
            f"The {len(components.shares)} components that max_components allows hold {held:.0%} of the variance."
        )
    most = min(options.max_clusters, 2 * len(rows) // least, len(x) // 2)  # more would be mostly too small to keep
    sizes = [min(options.clusters, len(x))] if options.clusters else range(1, max(most, 1) + 1)
    fits = fit_clusters(components.project(x), sizes, options.starts, options.seed)

    def attempt(at: int) -> _Attempt:
        model = ClusterModel(components, fits.model(at), torch.arange(1, fits.sizes[at] + 1, device=cells.device))
        found = assign_clusters(cells, rows, features, scale, model)
        count = np.bincount(found.cluster[rows], minlength=fits.sizes[at] + 1)[1:]
        return _Attempt(fit=at, found=found, cells=count)

    best, found, count = _best_attempt(fits, attempt, least)
    bic = pd.DataFrame({"components": fits.sizes, "start": np.arange(len(fits.sizes)) % options.starts + 1})
    bic = bic.assign(bic=fits.bic.cpu().numpy(), converged=fits.converged, chosen=bic.index == best)
    if not options.clusters and fits.sizes[best] == options.max_clusters:
        cells.ledger.note(f"BIC chose the most components on offer ({options.max_clusters}); max_clusters allows more.")
    number = ((-count).argsort(kind="stable").argsort() + 1) * (count >= least)
    if number.max() < 2:
        return (
            f"the {len(rows):,} cells fall into {counted(len(count), 'group')}, of which {number.max()} "
            f"{'has' if number.max() == 1 else 'have'} {least:,} cells or more, and two such are needed"
        )
    cells.ledger.leave_out(
        "cluster", f"under {least:,} cells", (counted(size, "cell") for size in count[number == 0] if size)
    )
    model = found.model._replace(cluster=torch.tensor(number, device=cells.device))
    return Clustered(model, np.append(0, number).astype(np.int16)[found.cluster], found.density, bic)


def _best_attempt(fits: MixtureFits, attempt: Callable[[int], _Attempt], least: int) -> _Attempt:
    """The fit of the lowest BIC; or, if that leaves no two clusters, one whose fewer components pool the small ones."""
    ranked = fits.bic.argsort(stable=True).tolist()
    best = attempt(ranked[0])
    if (best.cells >= least).sum() > 1 or best.cells[best.cells < least].sum() < least:
        return best
    better_than_one = takewhile(lambda at: fits.sizes[at] > 1, ranked)
    coarser = (attempt(at) for at in better_than_one if fits.sizes[at] < len(best.cells))
    return next((other for other in coarser if (other.cells >= least).sum() > 1), best)


def assign_clusters(
    cells: Cells, rows: np.ndarray, features: list[str], scale: Scale, model: ClusterModel
) -> Clustered:
    """Put each of the cells ``rows`` in its likeliest component's cluster."""
    cluster, density = np.zeros(len(cells.well), np.int16), np.full(len(cells.well), np.nan, np.float32)

    def assign(block: np.ndarray) -> None:
        scores = model.components.project(cells.z(block, features, scale).clamp_(-Z_CLIP, Z_CLIP))
        highest, component = model.mixture.log_densities(scores).max(1)
        cluster[block], density[block] = model.cluster[component].cpu().numpy(), highest.cpu().numpy()

    cells.in_blocks(assign, rows, len(features), "Assigning cells")
    return Clustered(model, cluster, density, pd.DataFrame())


def describe_clusters(
    cells: Cells, found: Clustered, features: list[str], scale: Scale, seed: int
) -> dict[str, pd.DataFrame]:
    """The tables clusters, cluster_features, importance, dendrogram, components, typical_cells and cell_map."""
    model, count = found.model, int(found.model.cluster.max())
    clustered = cells.where(found.cluster > 0)
    members = [clustered[found.cluster[clustered] == number] for number in range(1, count + 1)]
    rows = np.concatenate([some_rows(group, DESCRIBED_CELLS, seed) for group in members])
    x, cluster = cells.z(rows, features, scale).clamp_(-Z_CLIP, Z_CLIP), found.cluster[rows].astype(np.int64)
    sizes = pd.Series([len(group) for group in members], range(1, count + 1))
    apart = _set_apart(pd.DataFrame(x.cpu().numpy().astype(np.float64), columns=features).groupby(cluster), sizes)
    marks = apart[(apart["rank"] == 1) | ((apart["rank"] <= 3) & (apart["effect"].abs() >= CLEAR_EFFECT))]
    marks = (marks["feature"] + np.where(marks["effect"] > 0, " high", " low")).groupby(marks["cluster"]).agg("; ".join)
    marks = marks.mask(apart["mean_z"].abs().groupby(apart["cluster"]).max() < LIKE_CONTROLS, "centred on the controls")
    clusters = pd.DataFrame({"cells": sizes, "share": sizes / sizes.sum(), "set_apart_by": marks})
    typical = np.concatenate(
        [group[np.argsort(-found.density[group], kind="stable")[:TYPICAL_CELLS]] for group in members]
    )
    scores = model.components.project(x)[:, :MAP_COMPONENTS].cpu().numpy()
    shares = model.components.shares.cpu().numpy()
    return {
        "clusters": clusters.rename_axis("cluster").reset_index(),
        "cluster_features": apart,
        "importance": _importance(x.cpu().numpy(), cluster, sizes, features, seed),
        "dendrogram": _dendrogram(model.mixture.means[model.cluster.argsort()[-count:]].cpu().numpy()),
        "components": pd.DataFrame({"component": range(1, len(shares) + 1), "variance_share": shares}),
        "typical_cells": cells.names(typical).assign(cluster=found.cluster[typical]),
        "cell_map": pd.DataFrame({"cluster": cluster, **{f"PC{at}": axis for at, axis in enumerate(scores.T, 1)}}),
    }


def _set_apart(groups: "pd.api.typing.DataFrameGroupBy", sizes: pd.Series) -> pd.DataFrame:
    """Each cluster's mean z-score, and its effect: how many SDs that lies from the cells of the other clusters."""
    mean, variance = groups.mean(), groups.var(ddof=0)
    size = sizes[mean.index].to_numpy()[:, None]

    def of_the_others(values: pd.DataFrame) -> pd.DataFrame:
        return ((values * size).sum() - values * size) / (size.sum() - size).clip(1)

    rest = of_the_others(mean)
    spread = np.sqrt(((variance + of_the_others(variance + mean**2) - rest**2) / 2).clip(lower=RIDGE))
    table = pd.DataFrame({"mean_z": mean.stack(), "effect": ((mean - rest) / spread).stack()})
    table = table.rename_axis(["cluster", "feature"]).reset_index()
    table["rank"] = table["effect"].abs().groupby(table["cluster"]).rank(method="first", ascending=False).astype(int)
    return table.sort_values(["cluster", "rank"], ignore_index=True)


def _importance(x: np.ndarray, cluster: np.ndarray, sizes: pd.Series, features: list[str], seed: int) -> pd.DataFrame:
    """Gini importance in a random forest that learns the clusters."""
    from sklearn.tree import DecisionTreeClassifier

    weight = sizes[cluster].to_numpy() / np.bincount(cluster)[cluster]  # undoes the cap on each cluster's sample
    bags = np.random.default_rng(seed).choice(len(x), (TREES, min(TREE_CELLS, len(x))), p=weight / weight.sum())

    def of_tree(at: int) -> np.ndarray:
        tree = DecisionTreeClassifier(max_features="sqrt", random_state=at)
        return tree.fit(x[bags[at]], cluster[bags[at]]).feature_importances_

    importances = parallel_map(of_tree, range(TREES), torch.device("cpu"))
    table = pd.DataFrame({"feature": features, "importance": np.mean(importances, 0)})
    table = table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)
    return table.assign(rank=table.index + 1)


def _dendrogram(means: np.ndarray) -> pd.DataFrame:
    """Average linkage of the clusters' means. Nodes above the clusters' numbers are earlier rows of the table."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import pdist

    merges = linkage(pdist(means), "average")
    ends = {side: merges[:, at].astype(int) + 1 for at, side in enumerate(("left", "right"))}
    return pd.DataFrame({"node": np.arange(len(merges)) + len(means) + 1, **ends, "height": merges[:, 2]})

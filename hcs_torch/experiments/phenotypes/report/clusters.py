"""The report's figures of the phenotype clusters."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np
import pandas as pd

from hcs_torch.experiments.phenotypes.method.clusters import TYPICAL_CELLS
from hcs_torch.experiments.phenotypes.method.result import PhenotypesResult
from hcs_torch.experiments.phenotypes.report.hits import Pictures, pictured
from hcs_torch.report import Bars, Choice, Figure, Gallery, Part, Plot, Points, Table
from hcs_torch.report.figures import BLUE, DIVERGING, GREY, ORANGE, colours_of, named_ticks, titled, tree_branches

MOST_FEATURES = 20
MAP_BINS, BLUR_BINS = 36, 1.8


def cluster_names(clusters: Iterable[int]) -> list[str]:
    """C1, C2 and so on."""
    return [f"C{number}" for number in clusters]


def cluster_parts(result: PhenotypesResult, pictures: Pictures) -> list[Part]:
    """What the clusters are, how they differ, and where they lie."""
    table = result.clusters.assign(cluster=cluster_names(result.clusters["cluster"]))
    parts: list[Part] = [Table("Clusters", table, wide=True)]
    if len(typical := pictured(result.typical_cells, pictures)):
        typical["label"] = "C" + typical["cluster"].astype(str) + " " + typical["label"]
        caption = "The cells nearest each cluster's centre, with their treatments."
        parts.append(Gallery("Typical cells", typical, caption, across=TYPICAL_CELLS))
    tree, order = _dendrogram(result.dendrogram)
    top = result.importance[:MOST_FEATURES]
    parts += [Plot("Features that tell the clusters apart", [Bars(top, "importance", "feature")])]
    parts += [_heat_map(result.cluster_features, top["feature"], order), tree]
    if len(result.bic):
        parts.append(_choice_of_mixture(result.bic))
    if axes := list(combinations(result.cell_map.columns[1:], 2)):
        parts.append(Choice("Density maps on", {f"{x} and {y}": _density(result, x, y) for x, y in axes}))
    return parts


def _heat_map(cluster_features: pd.DataFrame, features: pd.Series, order: list[int]) -> Figure:
    means = cluster_features.pivot(index="feature", columns="cluster", values="mean_z").reindex(features, columns=order)
    limit = float(np.nanmax(np.abs(means)))
    colours = {"colorscale": DIVERGING, "zmin": -limit, "zmax": limit, "colorbar": {"thickness": 12}}
    layout = {
        "xaxis": named_ticks(cluster_names(order), tickangle=-90),
        "yaxis": named_ticks(features, 36, autorange="reversed", showgrid=False),
        "height": 110 + 17 * max(len(features), 8),
    }
    heat = {"type": "heatmap", "z": means.to_numpy(), **colours}
    return Figure("Each cluster against the controls", [heat], layout, "Mean z-scores; the controls are at 0.")


def _choice_of_mixture(fits: pd.DataFrame) -> Plot:
    excess = fits["bic"] - fits["bic"][fits["chosen"]].iloc[0]
    points = fits.assign(excess_bic=excess, fit=np.where(fits["chosen"], "chosen", "each start"))
    caption = (
        "The number of components describes these cells; it is no count of biological states. Starts that fell far "
        "behind were stopped early."
    )
    layer = Points(points.sort_values("chosen"), "components", "excess_bic", colour="fit")
    return Plot("Choosing the mixture", [layer], caption, colours={"chosen": ORANGE, "each start": GREY})


def _dendrogram(merges: pd.DataFrame) -> tuple[Figure, list[int]]:
    """The tree, and the order of its leaves."""
    leaves = {number: [number] for number in range(1, len(merges) + 2)}
    for row in merges.itertuples():
        leaves[row.node] = leaves[row.left] + leaves[row.right]
    order = leaves[max(leaves)]
    linkage = merges[["left", "right", "height"]].to_numpy(float) - [1, 1, 0]
    line = tree_branches(linkage, np.argsort(order)) | {"line": {"color": BLUE, "width": 1.5}, "hoverinfo": "y"}
    layout = titled(
        "",
        "distance",
        xaxis=named_ticks(cluster_names(order), showgrid=False, range=[-0.5, len(order) - 0.5]),
        yaxis={"rangemode": "tozero"},
    )
    return Figure("Dendrogram", [line], layout, "Average linkage of the clusters' means."), order


def _density(result: PhenotypesResult, x: str, y: str) -> list[Part]:
    points, colours = result.cell_map, colours_of(cluster_names(result.clusters["cluster"]))
    bins = np.arange(MAP_BINS)
    blur = np.exp(-(((bins[:, None] - bins) / BLUR_BINS) ** 2) / 2)
    contours, traces = {"coloring": "none", "start": 0.2, "end": 0.81, "size": 0.3}, []
    for number, cells in points.groupby("cluster"):
        low, high = np.quantile(cells[[x, y]], [0.005, 0.995], axis=0)
        margin, name = (high - low) / 5 + 0.1, f"C{number}"
        limits = np.stack([low - margin, high + margin], 1).tolist()
        counts, across, up = np.histogram2d(cells[x], cells[y], MAP_BINS, limits)
        density = blur @ counts.T @ blur
        grid = {
            "x": (across[1:] + across[:-1]) / 2,
            "y": (up[1:] + up[:-1]) / 2,
            "z": (density / density.max()).round(2),
        }
        line = {"color": colours[name], "width": 1.2}
        traces.append(
            {"type": "contour", **grid, "name": name, "contours": contours, "line": line, "hoverinfo": "name"}
        )
    shares = dict(zip(points.columns[1:], result.components["variance_share"], strict=False))
    layout = titled(*(f"{axis} ({shares[axis]:.0%} of the variance)" for axis in (x, y)), height=480)
    caption = "Contours at 20, 50 and 80% of each cluster's highest density."
    return [Figure("Clusters in the principal components", traces, layout, caption, wide=True)]

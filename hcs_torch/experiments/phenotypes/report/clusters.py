"""The report's figures of phenotype clusters, signatures and the network."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from hcs_torch.experiments.phenotypes.method.analysis import PhenotypesResult
from hcs_torch.experiments.phenotypes.method.clusters import TYPICAL_CELLS
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.report.figures import (
    BLUE,
    DIVERGING,
    GREY,
    ORANGE,
    colours_of,
    edge_rows,
    named_ticks,
    network,
    titled,
)
from hcs_torch.report.gallery import gallery
from hcs_torch.report.page import Choice, Figure, Part, Table, label

Pictures = Callable[[pd.DataFrame], list[str | None]]  # of the cells in a table

MOST_FEATURES = 20
MOST_SIGNATURES, MOST_WELLS = 60, 24  # polar plots, and the wells on each
MOST_NAMED = 60  # treatments that are named on the network, and shown in the heat map
MOST_EDGES = 6000
MAP_BINS = 36


def _names(clusters: Any) -> list[str]:
    return [f"C{number}" for number in clusters]


def cluster_parts(result: PhenotypesResult, pictures: Pictures) -> list[Part]:
    """What the clusters are, how they differ, and where they lie."""
    table = result.clusters.assign(cluster=_names(result.clusters["cluster"]))
    parts: list[Part] = [
        Table("Clusters", table, "High and low are against the cells of the other clusters.", wide=True)
    ]
    typical = result.typical_cells
    if any(found := pictures(typical)):
        nth = typical.groupby("cluster").cumcount()
        slots = pd.MultiIndex.from_product([typical["cluster"].unique(), range(TYPICAL_CELLS)])
        cells = typical.assign(
            picture=found, title="C" + typical["cluster"].astype(str) + " " + typical["treatment"].astype(str)
        )
        shown = cells.set_index(["cluster", nth])[["picture", "title"]].reindex(slots).fillna("")
        caption = "A row a cluster: the cells nearest its centre, with their treatments."
        parts.append(gallery("Typical cells", [*shown["picture"]], [*shown["title"]], caption, across=TYPICAL_CELLS))
    tree, order = _dendrogram(result.dendrogram)
    top = result.importance.head(MOST_FEATURES)
    rows = named_ticks(top["feature"], 44, autorange="reversed", showgrid=False)
    means = result.cluster_features.pivot(index="feature", columns="cluster", values="mean_z").reindex(
        top["feature"], columns=order
    )
    limit, height = float(np.nanmax(np.abs(means))), 110 + 17 * max(len(top), 8)
    heat = {
        "type": "heatmap",
        "z": means.to_numpy(),
        "colorscale": DIVERGING,
        "zmin": -limit,
        "zmax": limit,
        "colorbar": {"thickness": 12},
    }
    bars = {"type": "bar", "orientation": "h", "x": top["importance"], "hoverinfo": "x"}
    parts += [
        Figure(
            "Features that tell the clusters apart",
            [bars],
            titled("Gini importance", "", yaxis=rows, height=height),
            "In a random forest that learns the clusters.",
        ),
        Figure(
            "Each cluster against the controls",
            [heat],
            {"xaxis": named_ticks(_names(order)), "yaxis": rows, "height": height},
            "Mean z-scores; the controls are at 0.",
        ),
        tree,
    ]
    if len(result.bic):
        fits, chosen = result.bic, result.bic[result.bic["chosen"]]
        traces = [
            {
                "x": own["components"],
                "y": own["bic"] - chosen["bic"].iloc[0],
                "mode": "markers",
                "name": name,
                "marker": marker,
            }
            for own, name, marker in (
                (fits, "each start", {"color": GREY, "size": 5}),
                (chosen, "chosen", {"color": ORANGE, "size": 10}),
            )
        ]
        caption = "The number of components describes these cells; it is no count of biological states."
        caption += " Starts that fell far behind were stopped early."
        parts.append(Figure("Choosing the mixture", traces, titled("components", "BIC above the chosen"), caption))
    axes = list(combinations(result.cell_map.columns[1:], 2))
    return parts + (
        [Choice("Density maps on", {f"{x} and {y}": _density(result, x, y) for x, y in axes})] if axes else []
    )


def _dendrogram(merges: pd.DataFrame) -> tuple[Figure, list[int]]:
    """The tree, and the order of its leaves."""
    leaves = {number: [number] for number in range(1, len(merges) + 2)}
    for row in merges.itertuples():
        leaves[row.node] = leaves[row.left] + leaves[row.right]
    order = leaves[max(leaves)]
    places = {number: (float(at), 0.0) for at, number in enumerate(order)}
    x, y = list[float | None](), list[float | None]()
    for row in merges.itertuples():
        (left, low), (right, high) = places[row.left], places[row.right]
        places[row.node] = ((left + right) / 2, row.height)
        x, y = [*x, left, left, right, right, None], [*y, low, row.height, row.height, high, None]
    line = {"x": x, "y": y, "mode": "lines", "line": {"color": BLUE, "width": 1.5}, "hoverinfo": "y"}
    layout = titled(
        "",
        "distance",
        xaxis=named_ticks(_names(order), showgrid=False, range=[-0.5, len(order) - 0.5]),
        yaxis={"rangemode": "tozero"},
    )
    return Figure("Dendrogram", [line], layout, "Average linkage of the clusters' means."), order


def _density(result: PhenotypesResult, x: str, y: str) -> list[Part]:
    from scipy.ndimage import gaussian_filter

    points, colours = result.cell_map, colours_of(_names(result.clusters["cluster"]))
    traces, names = [], []
    for number, own in points.groupby("cluster"):
        low, high = own[[x, y]].quantile([0.005, 0.995]).to_numpy()
        margin = (high - low) / 5 + 0.1
        counts, across, up = np.histogram2d(
            own[x], own[y], MAP_BINS, np.stack([low - margin, high + margin], 1).tolist()
        )
        density, name = gaussian_filter(counts.T, 1.8), f"C{number}"
        grid = {
            "x": (across[1:] + across[:-1]) / 2,
            "y": (up[1:] + up[:-1]) / 2,
            "z": (density / density.max()).round(2),
        }
        contours = {"coloring": "none", "start": 0.2, "end": 0.81, "size": 0.3}
        traces.append(
            {
                "type": "contour",
                **grid,
                "name": name,
                "contours": contours,
                "line": {"color": colours[name], "width": 1.2},
                "hoverinfo": "name",
            }
        )
        names.append(
            {
                "x": own[x].median(),
                "y": own[y].median(),
                "text": name,
                "showarrow": False,
                "font": {"color": colours[name]},
            }
        )
    shares = dict(zip(points.columns[1:], result.components["variance_share"], strict=False))
    layout = titled(*(f"{axis} ({shares[axis]:.0%} of the variance)" for axis in (x, y)), annotations=names, height=480)
    return [
        Figure(
            "Clusters in the principal components",
            traces,
            layout,
            "Contours at 20, 50 and 80% of each cluster's highest density.",
            wide=True,
        )
    ]


def network_parts(result: PhenotypesResult, options: PhenotypesOptions) -> list[Part]:
    """The network, the distances behind it, and the signatures behind those."""
    parts: list[Part] = []
    if len(result.nodes) > 1:
        caption = f"Edges are distances below {options.edge_distance:g}, in the replicates too. Colours: main cluster."
        parts.append(_network(result, caption))
        if len(result.distances):
            parts.append(_distances(result))
    signed = result.signatures[result.signatures["treatment"].isin(_first_signed(result))]
    keys = ["plate", "well"]
    shares = signed.pivot(index=keys, columns="cluster", values="share")
    wells = result.wells.join(signed.groupby(keys)["cells"].sum().rename("clustered"), keys, "inner")
    lines = dict(zip(shares.index, shares.to_numpy(), strict=True))
    plots = {name: _signature(own, lines, _names(shares.columns)) for name, own in wells.groupby("treatment")}
    parts.append(Choice("Signature of", {name: plots[name] for name in _first_signed(result)}))
    caption = (
        "The floor is the distance that sampling alone would give two identical treatments with these numbers of cells."
    )
    for title, edges in (
        ("Edges", result.edges),
        ("Close pairs that the replicates do not confirm", result.unconfirmed_edges),
    ):
        parts += [Table(title, edges.iloc[:, :6], caption, wide=True)] if len(edges) else []
    return parts


def _first_signed(result: PhenotypesResult) -> pd.Series:
    names = result.treatments["treatment"]
    return names[names.isin(result.signatures["treatment"])][:MOST_SIGNATURES]


def _network(result: PhenotypesResult, caption: str) -> Figure:
    nodes, edges = result.nodes, result.edges.head(MOST_EDGES)
    hover = [f"{label(row.treatment)}<br>penetrance {row.penetrance:.0%}" for row in nodes.itertuples()]
    pairs = edge_rows(nodes["treatment"], edges)
    points = nodes[["x", "y"]].assign(kind=_names(nodes["main_cluster"]), hover=hover)
    if len(edges) < len(result.edges):
        caption += f" The {MOST_EDGES:,} shortest edges are drawn."
    figure = network("Phenotypic network", points, pairs, colours_of(_names(result.clusters["cluster"])), caption)
    figure.data[0]["line"] = {"color": GREY, "width": 1.2 if len(edges) < 500 else 0.6}
    if len(nodes) <= MOST_NAMED:
        names = {"mode": "text", "text": [label(name, 20) for name in nodes["treatment"]], "textfont": {"size": 10}}
        figure.data.append(
            {
                "x": nodes["x"],
                "y": nodes["y"],
                **names,
                "textposition": "top center",
                "hoverinfo": "skip",
                "showlegend": False,
                "cliponaxis": False,
            }
        )
    return figure


def _distances(result: PhenotypesResult) -> Figure:
    nodes = result.nodes.nlargest(MOST_NAMED, "penetrance").sort_values(["main_cluster", "x"])
    values = result.distances.iloc[nodes.index, nodes.index + 1].to_numpy(float)
    heat = {"type": "heatmap", "z": values, "zmin": 0, "zmax": 1, "colorscale": "Blues", "colorbar": {"thickness": 12}}
    axis = named_ticks(nodes["treatment"], 20, tickfont={"size": 10})
    caption = "0 is the same signature, and 1 no cluster in common."
    if len(nodes) < len(result.nodes):
        caption += f" The {MOST_NAMED} most penetrant are shown."
    layout = {"xaxis": axis, "yaxis": axis | {"autorange": "reversed"}, "height": 480}
    return Figure("Hellinger distances", [heat], layout, caption)


def _signature(wells: pd.DataFrame, shares: dict[Any, np.ndarray], spokes: list[str]) -> list[Part]:
    traces, polar = [], len(spokes) > 2  # two spokes are one line, on which the wells hide each other
    for plate, well, used in zip(*(wells[key][:MOST_WELLS] for key in ("plate", "well", "in_network")), strict=True):
        own, line = shares[plate, well], {"width": 1.5, "dash": "solid" if used else "dot"}
        ring = {"type": "scatterpolar", "r": np.append(own, own[0]), "theta": [*spokes, spokes[0]]}
        points = ring if polar else {"x": spokes, "y": own}
        traces.append({**points, "mode": "lines", "line": line, "name": label(f"{plate} {well}", 24)})
    share = {"tickformat": ".0%", "tickfont": {"size": 9}, "nticks": 5}
    layout = {
        **({"polar": {"angularaxis": {"direction": "clockwise"}, "radialaxis": share}} if polar else {"yaxis": share}),
        "height": 380,
        "margin": {"t": 30, "b": 30},
        "legend": {"orientation": "v", "x": 1.1, "yanchor": "top"},
    }
    table = wells[["plate", "well", "penetrance", "clustered", "replicate_distance", "in_network"]]
    return [
        Figure("Share of cells in each cluster", traces, layout, "A line a well; dotted ones are not in the network."),
        Table("Its wells", table, "The replicate distance is the median to the other wells."),
    ]

"""Networks of genes drawn: a tree laid out by its path lengths, and hive plots."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.sparse.csgraph import shortest_path

from hcs_torch.ops.graphs.maps import GOLDEN_ANGLE, layout
from hcs_torch.ops.graphs.steiner import graph_of
from hcs_torch.report import Figure, Network, label
from hcs_torch.report.figures import BLUE, GREEN, GREY, ORANGE, SLATE, edge_rows, node_size

ROLES = {"hit": ORANGE, "linker": BLUE, "seed": GREEN}
STATUS = {"known": GREY, "new": "#c8372d", "shared": BLUE}
MOST_PAIRS = 400_000  # of a node and a landmark against which it is placed; in a small tree, every node is one
MOST_EDGES = 3000  # of a kind in a hive plot
SPREAD = 0.3  # radians between an axis and each of its two spokes


def _tree_layout(genes: pd.Series, edges: pd.DataFrame) -> np.ndarray:
    """Points (genes, 2). The landmarks are put first, so that only the paths to them need to be measured."""
    is_landmark = np.arange(len(genes)) % math.ceil(len(genes) ** 2 / MOST_PAIRS) == 0
    order, landmarks = np.argsort(~is_landmark, kind="stable"), np.arange(is_landmark.sum())
    pairs = edge_rows(genes.iloc[order], edges)
    steps = shortest_path(graph_of(pairs, np.ones(len(pairs)), len(genes)), "D", indices=landmarks)
    points = layout(torch.from_numpy(steps.T.copy()), torch.from_numpy(landmarks)).numpy()
    # The landmarks cannot tell the other leaves of one gene apart, so these are fanned out by a step.
    turns = GOLDEN_ANGLE * np.arange(len(genes) - len(landmarks))
    points[len(landmarks) :] += np.c_[np.cos(turns), np.sin(turns)]
    return points[order.argsort()]


def tree_network(nodes: pd.DataFrame, edges: pd.DataFrame) -> Network:
    """The Steiner tree, whose best-connected genes come first."""
    x, y = _tree_layout(nodes["gene"], edges).T
    placed = nodes[["gene"]].assign(x=x, y=y, role=nodes["role"], rank=nodes["rank"], stability=nodes["stability"])
    caption = "Linkers are no hits, but join hits by well-supported edges. Find a gene to read its neighbours."
    shown = edges[["source", "target", "confidence", "evidence"]]
    return Network("The tree that joins the hits", placed, shown, caption, colour="role", colours=ROLES)


def tree_hive(nodes: pd.DataFrame, edges: pd.DataFrame) -> Figure:
    """The M-RAM paper's view of the tree: an axis for each role."""
    caption = (
        "An axis for each role; genes with more edges lie further out. Each axis is drawn twice, for its own edges."
    )
    return _hive("The tree as a hive plot", nodes[::-1], nodes["role"][::-1], ROLES, {"": (edges, GREY)}, caption)


def overlay_hive(overlay: pd.DataFrame) -> Figure:
    """The Golgi paper's view: phenotypic edges over the known ones."""
    seen = overlay[overlay["status"] != "known"]
    degree = pd.concat([seen["source"], seen["target"]]).value_counts(ascending=True)
    genes = pd.concat([overlay["source"], overlay["target"]]).unique()
    nodes = degree.reindex(genes, fill_value=0).sort_values(kind="stable").rename_axis("gene").reset_index(name="edges")
    axes = ["fewest edges", "middle third", "most edges"]
    thirds = [axes[3 * at // len(nodes)] for at in range(len(nodes))]
    kinds = {status: (overlay[overlay["status"] == status], colour) for status, colour in STATUS.items()}
    caption = "Genes are sorted by their phenotypic edges. Known edges are in the given networks alone."
    return _hive("Phenotypic and known edges", nodes, thirds, dict.fromkeys(axes, SLATE), kinds, caption)


def _hive(
    title: str,
    nodes: pd.DataFrame,
    axis_of: Sequence[str],
    axes: Mapping[str, str],
    kinds: Mapping[str, tuple[pd.DataFrame, str]],
    caption: str,
) -> Figure:
    """Three axes with ``nodes`` from the centre out, and curves for each of the ``kinds`` of edges."""
    axis = pd.Series(pd.Index(list(axes)).get_indexer(list(axis_of)))
    radius = (0.15 + 0.85 * (axis.groupby(axis).cumcount() + 1) / axis.groupby(axis).transform("size")).to_numpy()
    angle = np.pi / 2 + axis.to_numpy() * 2 * np.pi / 3
    along = np.append(np.linspace(0, 1, 7), np.nan)
    traces: list[dict[str, Any]] = []
    for kind, (edges, colour) in kinds.items():
        first, second = edge_rows(nodes["gene"], edges[:MOST_EDGES]).T
        turn = (angle[second] - angle[first] + np.pi) % (2 * np.pi) - np.pi
        side = np.where(np.abs(turn) < 1, -1, np.sign(turn)) * SPREAD  # the spokes that face each other
        theta = (angle[first] + side)[:, None] + (turn - 2 * side)[:, None] * along
        reach = radius[first, None] + (radius[second] - radius[first])[:, None] * along**2 * (3 - 2 * along)
        curve = {"x": (reach * np.cos(theta)).ravel(), "y": (reach * np.sin(theta)).ravel(), "hoverinfo": "skip"}
        line = {"color": colour, "width": 1.2 if kind else 0.7, "shape": "spline"}
        traces.append({**curve, "mode": "lines", "line": line, "opacity": 0.7, "name": kind, "showlegend": bool(kind)})
    hover, names = nodes["gene"].map(label).to_numpy(), []
    for at, (name, colour) in enumerate(axes.items()):
        if len(on_axis := np.flatnonzero(axis == at)):
            spots = np.concatenate(
                [radius[on_axis] * np.exp(1j * (angle[on_axis] + side)) for side in (-SPREAD, SPREAD)]
            )
            points = {"x": spots.real, "y": spots.imag, "hovertext": hover[on_axis].tolist() * 2, "hoverinfo": "text"}
            points["customdata"] = nodes["gene"].iloc[on_axis].tolist() * 2
            marker = {"color": colour, "size": 0.7 * node_size(len(nodes))}
            spokes = (np.exp(1j * (angle[on_axis[0]] + np.array([[-SPREAD], [SPREAD]]))) * [0.1, 1, np.nan]).ravel()
            quiet = {"mode": "lines", "line": {"color": colour, "width": 1}, "hoverinfo": "skip", "showlegend": False}
            traces.append({"x": spokes.real, "y": spokes.imag, **quiet})
            traces.append({**points, "mode": "markers", "marker": marker, "showlegend": False})
            end = 1.13 * np.exp(1j * angle[on_axis[0]])
            names.append({"x": end.real, "y": end.imag, "text": f"{name} ({len(on_axis):,})", "showarrow": False})
    frame = {"xaxis": {"visible": False}, "yaxis": {"visible": False, "scaleanchor": "x"}, "annotations": names}
    return Figure(
        title, traces, {**frame, "height": 560, "margin": {"l": 4, "r": 4, "t": 30, "b": 4}}, caption, wide=True
    )

"""The figures of Labeled LDA's report."""

from typing import Any

import numpy as np
import pandas as pd

from hcs_torch.report import Figure, label
from hcs_torch.report.figures import GREY, PALETTE, named_ticks, titled, tree_branches

MOST_NAMED = 72  # names that fit side by side across the page
SMALL_SHARES = [[0, "#f7f9fb"], [0.35, "#7fb2dc"], [1, "#0d3f6b"]]  # shades that still show a small share
TOPIC_COLOURS = (*PALETTE[:8], "#b22222", "#8fbc2f", "#00bfc4", "#8b5a2b", "#f4a6c0", "#1b1f5e")


def _names_across(names: Any) -> dict[str, Any]:
    """An axis of experiments or genes. Where their names do not fit, hovering still shows them."""
    axis = named_ticks(names, 28, showgrid=False, range=[-0.5, len(names) - 0.5])
    if len(names) > MOST_NAMED:
        return axis | {"showticklabels": False, "ticks": ""}
    if isinstance(names, pd.RangeIndex):
        return axis | {"tickangle": 0, "tickfont": {"size": 10}}
    return axis | {
        "tickangle": -90 if len(names) > 5 else "auto",
        "tickfont": {"size": np.clip(500 // len(names), 10, 12)},
    }


def _heat_map(title: str, table: pd.DataFrame, rows: Any, x: str, what: str, caption: str) -> Figure:
    heat = {
        "type": "heatmap",
        "z": table.to_numpy(np.float64).round(2 if table.size > 10_000 else 3),
        "zmin": 0,
        "colorscale": SMALL_SHARES,
        "colorbar": {"thickness": 12, "title": {"text": what, "side": "right"}},
        "hovertemplate": "%{x}<br>%{y}<br>%{z}<extra></extra>",
    }
    upright = x != "topic" and 5 < table.shape[1] <= MOST_NAMED
    layout = titled(
        "" if upright else x,
        "",
        xaxis=_names_across(table.columns),
        yaxis=named_ticks(rows, 44, autorange="reversed", showgrid=False),
        height=(220 if upright else 110) + (24 if len(table) <= 20 else 15) * len(table),
    )
    return Figure(title, [heat], layout, caption, wide=True)


def share_map(shares: pd.DataFrame, genes: pd.Series) -> Figure:
    """Topics x experiments. ``shares`` has a row per experiment, and ``genes`` lists each topic's first ones."""
    rows = [
        f"{topic}: {', '.join(listed.split(', ')[:2])}" for topic, listed in zip(shares.columns, genes, strict=True)
    ]
    caption = "Each column is an experiment that has a topic, and sums to 1. Topics are named by their top genes."
    return _heat_map("Topic shares", shares.T, rows, "experiment", "share", caption)


def function_map(title: str, profiles: pd.DataFrame) -> Figure:
    """Functions x topics, or functions x experiments."""
    x = "topic" if isinstance(profiles.columns, pd.RangeIndex) else "experiment"
    return _heat_map(title, profiles, profiles.index, x, "probability", "Darker is likelier.")


def dendrogram(
    title: str, names: pd.Series, leaf: pd.Series, tree: pd.DataFrame, topic: pd.Series, caption: str
) -> Figure:
    """A tree from its linkage matrix, with each leaf in the colour of its ``topic``, which is 0 for none."""
    branches = tree_branches(tree.to_numpy(), leaf - 1) | {"line": {"color": GREY, "width": 1}}
    dots = [
        {
            "x": leaves - 1,
            "y": np.zeros(len(leaves)),
            "customdata": names[leaves.index].tolist(),
            "hovertext": [label(name) for name in names[leaves.index]],
            "mode": "markers",
            "name": str(number or "none"),
            "marker": {"color": TOPIC_COLOURS[(number - 1) % len(TOPIC_COLOURS)] if number else GREY, "size": 8},
            "hovertemplate": f"%{{hovertext}}<br>topic: {number or 'none'}<extra></extra>",
        }
        for number, leaves in leaf.groupby(topic.to_numpy())
    ]
    layout = titled(
        "",
        "Distance (1 − correlation)",
        xaxis=_names_across(names.to_numpy()[leaf.argsort()]),
        yaxis={"zeroline": False},
        legend={"title": {"text": "topic"}},
        showlegend=len(dots) <= len(TOPIC_COLOURS),
        height=420,
    )
    return Figure(title, [branches | {"hoverinfo": "skip", "showlegend": False}, *dots], layout, caption, wide=True)

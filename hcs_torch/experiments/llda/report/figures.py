"""The figures of Labeled LDA's report."""

from typing import Any

import numpy as np
import pandas as pd

from hcs_torch.report.figures import BLUE, GREY, ORANGE, PALETTE, named_ticks, titled
from hcs_torch.report.page import Figure

MOST_NAMED = 135  # names that fit side by side across the page
SMALL_SHARES = [[0, "#f7f9fb"], [0.35, "#7fb2dc"], [1, "#0d3f6b"]]  # shades that still show a small share
TOPIC_COLOURS = (*PALETTE[:8], "#b22222", "#8fbc2f", "#00bfc4", "#8b5a2b", "#f4a6c0", "#1b1f5e")


def _names_across(names: Any) -> dict[str, Any]:
    """An axis of experiments or genes. Where their names do not fit, hovering still shows them."""
    axis = named_ticks(names, 28, showgrid=False, range=[-0.5, len(names) - 0.5])
    if len(names) > MOST_NAMED:
        return axis | {"showticklabels": False, "ticks": ""}
    return axis | {
        "tickangle": -90 if len(names) > 25 else "auto",
        "tickfont": {"size": np.clip(900 // len(names), 8, 12)},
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
    upright = x != "topic" and 25 < table.shape[1] <= MOST_NAMED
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
        f"{topic}: {', '.join(listed.split(', ')[:3])}" for topic, listed in zip(shares.columns, genes, strict=True)
    ]
    caption = (
        "Each column sums to 1. Experiments are ordered by their largest topic, and topics named by their top genes."
    )
    return _heat_map("Topic shares", shares.T, rows, "experiment", "share", caption)


def function_map(title: str, profiles: pd.DataFrame) -> Figure:
    """Functions x topics, or functions x experiments."""
    x = "topic" if isinstance(profiles.columns, pd.RangeIndex) else "experiment"
    return _heat_map(title, profiles, profiles.index, x, "probability", "")


def bars(title: str, names: pd.Series, values: pd.Series, marked: pd.Series, caption: str) -> Figure:
    """Probabilities as bars, the first on top."""
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": values,
        "marker": {"color": np.where(marked, ORANGE, BLUE)},
        "hovertemplate": "%{y}: %{x:.3f}<extra></extra>",
    }
    layout = titled("probability", "", yaxis=named_ticks(names, 40, autorange="reversed"), height=70 + 20 * len(names))
    return Figure(title, [trace], layout, caption)


def _counts_axis(counts: pd.Series) -> dict[str, Any]:
    return {"tickvals": counts.unique()} if counts.nunique() < 20 else {}


def mdl_curve(mdl: pd.DataFrame, restarts: pd.DataFrame) -> Figure:
    """The description length of every fit, and a line through each count's best."""
    lengths = restarts["topics"].map(mdl.set_index("topics")["penalty"]) - restarts["elbo"]
    least, chosen = mdl["mdl"].min(), mdl[mdl["chosen"]]
    traces = [
        {
            "x": restarts["topics"],
            "y": lengths - least,
            "mode": "markers",
            "name": "each start",
            "marker": {"color": GREY, "size": 4},
        },
        {"x": mdl["topics"], "y": mdl["mdl"] - least, "mode": "lines", "name": "best", "line": {"color": BLUE}},
        {"x": chosen["topics"], "y": [0], "mode": "markers", "name": "chosen", "marker": {"color": ORANGE, "size": 11}},
    ]
    layout = titled("topics", "MDL above the least", xaxis=_counts_axis(mdl["topics"]))
    return Figure("Description length", traces, layout, "Lower is better. Counts on a flat stretch are about as good.")


def restart_spread(restarts: pd.DataFrame) -> Figure:
    """How well each start agrees with the best fit of its topic count."""
    marker = {"color": BLUE, "size": 6, "opacity": 0.45}
    trace = {"x": restarts["topics"], "y": restarts["agreement"], "mode": "markers", "name": "", "marker": marker}
    layout = titled(
        "topics", "adjusted Rand index", xaxis=_counts_axis(restarts["topics"]), yaxis={"rangemode": "tozero"}
    )
    return Figure(
        "Agreement between starts", [trace], layout, "Each start's grouping of the experiments against the best fit's."
    )


def dendrogram(title: str, names: pd.Series, leaf: pd.Series, tree: pd.DataFrame, topic: pd.Series) -> Figure:
    """A tree from its linkage matrix, with each leaf in the colour of its ``topic``."""
    place, height = (leaf - 1.0).tolist(), [0.0] * len(leaf)
    x, y = [], []
    for left, right, distance, _ in tree.itertuples(index=False, name=None):
        x += [place[left], place[left], place[right], place[right], np.nan]
        y += [height[left], distance, distance, height[right], np.nan]
        place.append((place[left] + place[right]) / 2)
        height.append(distance)
    branches = {"x": np.array(x), "y": np.array(y), "mode": "lines", "line": {"color": GREY, "width": 1}}
    dots = [
        {
            "x": own - 1,
            "y": np.zeros(len(own)),
            "mode": "markers",
            "name": str(number),
            "marker": {"color": TOPIC_COLOURS[(number - 1) % len(TOPIC_COLOURS)], "size": 8},
            "hovertemplate": f"%{{x}}<br>topic {number}<extra></extra>",
        }
        for number, own in leaf.groupby(topic.to_numpy())
    ]
    layout = titled(
        "",
        "1 − r",
        xaxis=_names_across(names.to_numpy()[leaf.argsort()]),
        yaxis={"zeroline": False},
        legend={"title": {"text": "topic"}},
        showlegend=len(dots) <= len(TOPIC_COLOURS),
        height=420,
    )
    return Figure(title, [branches | {"hoverinfo": "skip", "showlegend": False}, *dots], layout, wide=True)

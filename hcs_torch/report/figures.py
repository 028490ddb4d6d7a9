"""Figures that more than one report can use."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hcs_torch.report.parts import Figure, PlateMap, label

BLUE, ORANGE, GREEN, GREY = "#1f6fb2", "#d9622b", "#2a9d6f", "#9aa7b4"
INK, SLATE, PURPLE = "#1d2733", "#5b6877", "#8e5fb5"
SHADES = [[0, "#f4f7fa"], [1, BLUE]]
DIVERGING = [[0, BLUE], [0.5, "#e9e9e6"], [1, ORANGE]]
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, "#c9a227", "#56b4e9", "#cc79a7", SLATE, "#8c564b", "#17becf", "#b2182b")
CURVE_POINTS = 600
PAGE_WIDTH = 1050  # pixels


def titled(x: str, y: str, **layout: Any) -> dict[str, Any]:
    """A layout with axis titles; ``xaxis`` and ``yaxis`` add to them."""
    axes = {name: {"title": {"text": text}, **layout.pop(name, {})} for name, text in (("xaxis", x), ("yaxis", y))}
    return {**axes, **layout}


def named_ticks(names: Any, longest: int = 0, **axis: Any) -> dict[str, Any]:
    """An axis whose places 0, 1, 2 ... carry ``names``, which then can neither merge nor pass for numbers."""
    texts = [label(name, longest) for name in names]
    return {"tickvals": list(range(len(texts))), "ticktext": texts, "zeroline": False, **axis}


def rule(axis: str, at: float, **line: Any) -> dict[str, Any]:
    """A thin line across the whole plot, where ``axis`` (x or y) is ``at``."""
    other = "y" if axis == "x" else "x"
    across = {f"{other}0": 0, f"{other}1": 1, f"{other}ref": "paper"}
    return {"type": "line", f"{axis}0": at, f"{axis}1": at, **across, "line": {"width": 1, **line}}


def edge_rows(nodes: pd.Series, edges: pd.DataFrame) -> np.ndarray:
    """The places among ``nodes`` (edges, 2) of each edge's source and target."""
    return np.stack([pd.Index(nodes).get_indexer(edges[end]) for end in ("source", "target")], 1)


def ranked_curve(values: np.ndarray, name: str) -> dict[str, Any]:
    """A line of ``values`` from the largest down, thinned in the middle where it is flat."""
    ordered = -np.sort(-values[np.isfinite(values)])
    share = (1 - np.cos(np.linspace(0, np.pi, CURVE_POINTS))) / 2
    at = np.unique((share * (len(ordered) - 1)).round().astype(int))[: len(ordered)]
    return {"x": at + 1, "y": ordered[at], "mode": "lines", "name": name, "line": {"color": GREY}, "hoverinfo": "skip"}


def plate_maps(
    title: str, plates: pd.Series, wells: pd.Series, values: pd.Series, limit: float | None, caption: str
) -> PlateMap:
    """A map of one value a well. With ``limit``, colours run from minus to plus that value."""
    frame = pd.DataFrame({"plate": plates, "well": wells, "value": values})
    return PlateMap(title, frame, {title: "value"}, caption, limit=limit)


def colours_of(names: Any) -> dict[str, str]:
    """A colour for each of ``names``, in their order; grey for the empty one."""
    named = [name for name in dict.fromkeys(names) if name != ""]
    return {name: PALETTE[at % len(PALETTE)] for at, name in enumerate(named)} | {"": GREY}


def node_size(count: int) -> float:
    """The diameter, in pixels, at which ``count`` nodes can still be told apart."""
    return float(np.clip(130 / np.sqrt(max(count, 1)), 3, 13))


def network(title: str, nodes: pd.DataFrame, pairs: np.ndarray, colours: Mapping[str, str], caption: str) -> Figure:
    """A graph. ``nodes`` has x, y, kind (a key of ``colours``) and hover (markup); ``pairs`` (edges, 2) join rows."""
    ends = {axis: np.pad(nodes[axis].to_numpy(float)[pairs], ((0, 0), (0, 1)), constant_values=np.nan) for axis in "xy"}
    lines = {"mode": "lines", "line": {"color": "#cfd6de", "width": 0.6}, "hoverinfo": "skip", "showlegend": False}
    traces = [{"x": ends["x"].ravel(), "y": ends["y"].ravel(), **lines}]
    size = node_size(len(nodes))
    for kind, colour in colours.items():
        if len(own := nodes[nodes["kind"] == kind]):
            marker = {"color": colour, "size": size, "line": {"color": "white", "width": size / 12}}
            points = {"x": own["x"], "y": own["y"], "hovertext": own["hover"].tolist(), "hoverinfo": "text"}
            traces.append({**points, "mode": "markers", "marker": marker, "name": label(kind or "none", 40)})
    layout = {
        "height": 480,
        "legend": {"itemsizing": "constant"},
        "showlegend": bool(nodes["kind"].any()),
        "margin": {"l": 4, "r": 4, "t": 30, "b": 4},
        "xaxis": {"visible": False},
        "yaxis": {"visible": False, "scaleanchor": "x"},
    }
    return Figure(title, traces, layout, caption)

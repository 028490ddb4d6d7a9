"""Colours, axes and sizes that the figures of several reports share."""

from typing import Any

import numpy as np
import pandas as pd

from hcs_torch.report.parts import label

BLUE, ORANGE, GREEN, GREY = "#1f6fb2", "#d9622b", "#2a9d6f", "#9aa7b4"
INK, SLATE, PURPLE = "#1d2733", "#5b6877", "#8e5fb5"
SHADES = [[0, "#f4f7fa"], [1, BLUE]]
DIVERGING = [[0, BLUE], [0.5, "#e9e9e6"], [1, ORANGE]]
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, "#c9a227", "#56b4e9", "#cc79a7", SLATE, "#8c564b", "#17becf", "#b2182b")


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


def tree_branches(merges: np.ndarray, leaf_places: Any) -> dict[str, Any]:
    """A dendrogram's lines as one trace, above leaves at ``leaf_places``.

    The rows of ``merges`` start with left, right and height, as in SciPy's linkage: leaves count from 0, then merges.

    >>> lines = tree_branches(np.array([[0, 1, 0.5]]), [1, 0])
    >>> lines["x"].tolist(), lines["y"].tolist()
    ([1.0, 1.0, 0.0, 0.0, nan], [0.0, 0.5, 0.5, 0.0, nan])
    """
    place, height = [*map(float, leaf_places)], [0.0] * len(leaf_places)
    x, y = list[float](), list[float]()
    for (left, right), top in zip(merges[:, :2].astype(int).tolist(), merges[:, 2].tolist(), strict=True):
        x += [place[left], place[left], place[right], place[right], np.nan]
        y += [height[left], top, top, height[right], np.nan]
        place.append((place[left] + place[right]) / 2)
        height.append(top)
    return {"x": np.array(x), "y": np.array(y), "mode": "lines"}


def edge_rows(nodes: pd.Series, edges: pd.DataFrame) -> np.ndarray:
    """The places among ``nodes`` (edges, 2) of each edge's source and target."""
    return np.stack([pd.Index(nodes).get_indexer(edges[end]) for end in ("source", "target")], 1)


def colours_of(names: Any) -> dict[str, str]:
    """A colour for each of ``names``, in their order; grey for the empty one."""
    named = [name for name in dict.fromkeys(names) if name != ""]
    return {name: PALETTE[at % len(PALETTE)] for at, name in enumerate(named)} | {"": GREY}


def node_size(count: int) -> float:
    """The diameter, in pixels, at which ``count`` nodes can still be told apart."""
    return float(np.clip(130 / np.sqrt(max(count, 1)), 3, 13))

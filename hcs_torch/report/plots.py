"""Plots that are declared on tables and drawn in the browser, on the page or on a card."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TypeAlias

import numpy as np
import pandas as pd

MINUS_LOG_P = "−log10 p"

# A column of booleans, by its name or its values. Left out, it is the column "hit" if there is one.
Hits: TypeAlias = str | pd.Series | np.ndarray | None


def hit_mask(frame: pd.DataFrame, hit: Hits) -> np.ndarray | None:
    """Which rows of ``frame`` are hits, or None if it does not say."""
    if hit is None and "hit" not in frame:
        return None
    values = frame[hit or "hit"] if hit is None or isinstance(hit, str) else pd.Series(hit)
    return values.to_numpy(bool, na_value=False)


@dataclass
class Layer:
    """Columns of a table, drawn. A column of text gives an axis of names, in the order of the rows."""

    frame: pd.DataFrame
    x: str | Sequence[str]  # several columns, such as replicates, are drawn each in its own colour
    y: str
    _: KW_ONLY
    colour: str | None = None  # a column: text gives a key, and numbers a scale
    hit: Hits = None  # hits are coloured, by ``colour`` if that is set, and the rest are grey
    name: str | None = None  # the column that names a mark on hover; a click opens the card of that name
    hover: Sequence[str] = ()  # further columns to show there
    interval: tuple[str, str] | None = None  # the columns of its limits: error bars, or a band around lines
    legend: str = ""  # the layer's entry in the key, if no column colours it
    tint: str = ""  # and its colour
    key: str | None = None  # on a card: the column that holds the card's name, if not the cards' own key


@dataclass
class Points(Layer):
    """A point for every row."""

    _: KW_ONLY
    named: int = 0  # so many of the first rows (of the hits, if it has any) carry their name, where it has room
    jitter: bool = False  # y is a count, whose points would hide each other


@dataclass
class Lines(Layer):
    """A line through the rows in their order; one for each value of ``colour``, and of ``name``."""

    _: KW_ONLY
    shape: str = "linear"  # or "spline" for a smooth curve, or "hv" for steps


@dataclass
class Bars(Layer):
    """A bar for every row; they lie on their side if y is text."""


@dataclass
class Plot:
    """Layers on common axes, whose titles are the columns' headings unless given. All text is plain text."""

    title: str
    layers: Sequence[Layer]
    caption: str = ""
    wide: bool = False
    _: KW_ONLY
    x_title: str | None = None
    y_title: str | None = None
    log_x: bool = False
    log_y: bool = False
    x_lines: Mapping[float, str] = field(default_factory=dict)  # dotted lines, each with its entry in the key or ""
    y_lines: Mapping[float, str] = field(default_factory=dict)
    fdr_line: float | None = None  # a line at the lowest point shown whose fdr, a hover column, is at most this
    colours: Mapping[str, str] = field(default_factory=dict)  # of the values of ``colour``; else from the palette
    height: int | None = None  # pixels
    file: str = ""  # the output that has all rows, named if the page cannot hold them


def volcano(
    frame: pd.DataFrame,
    effect: str,
    fdr: float,
    *,
    name: str = "gene",
    hit: Hits = None,
    colour: str | None = None,
    colours: Mapping[str, str] | None = None,
    title: str = "Volcano",
    file: str = "",
) -> Plot:
    """Every row's ``effect`` against its p, with a line at the ``fdr``. ``frame`` has p and fdr, and the best first."""
    passing = (frame["fdr"] <= fdr).to_numpy()
    hits = hit_mask(frame, hit)
    p = frame["p"].to_numpy(np.float64)
    height = -np.log10(np.maximum(p, p[p > 0].min(initial=1)))
    points = Points(
        frame.assign(**{MINUS_LOG_P: height}),
        effect,
        MINUS_LOG_P,
        name=name,
        hit=passing if hits is None else hits,
        colour=colour,
        hover=["fdr"],
        named=12,
    )
    caption = "Further from 0 is a larger effect, and higher is surer."
    return Plot(
        title,
        [points],
        caption if passing.any() else f"{caption} Nothing reaches an FDR of {100 * fdr:g}%.",
        fdr_line=fdr,
        colours=colours or {},
        height=400,
        file=file,
    )

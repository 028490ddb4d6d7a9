"""The parts of a report. They hold whole tables: the page decides how much of them it has room for."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import pandas as pd

from hcs_torch.report.glossary import Columns
from hcs_torch.report.plots import Hits, Plot


@dataclass
class Figure:
    """A plotly figure as plain data, for what a Plot cannot draw. Users' text in it must pass through :func:`label`.

    A click on a point opens the card that its ``customdata`` names.
    """

    title: str
    data: list[dict[str, Any]]
    layout: dict[str, Any] = field(default_factory=dict)
    caption: str = ""
    wide: bool = False


@dataclass
class Table:
    """A table to search, sort, filter and save, with the best rows first. A name that has a card leads to it."""

    title: str
    frame: pd.DataFrame
    caption: str = ""
    wide: bool = False
    _: KW_ONLY
    hit: Hits = None
    filters: Sequence[str] = ()  # columns whose filter is open from the start, as that of fdr is
    plots: Sequence[Plot] = ()  # shown above; zooming in on their named points filters the table by those names
    columns: Columns = field(default_factory=dict)  # what columns mean here, before the report's glossary
    key: str | None = None  # on a card: the column that holds the card's name, if not the cards' own key
    file: str = ""  # the output that has all rows, named if the page cannot hold them


@dataclass
class PlateMap:
    """All plates in small, and one with named wells. ``wells`` has the columns plate and well (A01)."""

    title: str
    wells: pd.DataFrame
    values: Mapping[str, str]  # maps side by side, by title: {"Before correction": "raw", "After correction": "z"}
    caption: str = ""
    _: KW_ONLY
    content: str | None = None  # the column that says what is in a well
    control: str | None = None  # the column with the kind of control; empty or "sample" for other wells
    link: str | None = None  # the column that names the card which a click opens, if not ``content``
    # Colours run from minus to plus this, in all maps or by title; else over the values' own range.
    limit: float | Mapping[str, float] | None = None
    file: str = ""


@dataclass
class Network:
    """A graph whose nodes can be found and dragged. Names are drawn, from the first node on, where they have room.

    ``nodes`` has the names first, then x and y; ``edges`` has source and target. Other columns show on hover, and
    beside a node's neighbours.
    """

    title: str
    nodes: pd.DataFrame
    edges: pd.DataFrame
    caption: str = ""
    wide: bool = True
    _: KW_ONLY
    colour: str | None = None  # a column of the nodes
    colours: Mapping[str, str] = field(default_factory=dict)  # of its values; else from the palette
    file: str = ""


@dataclass
class Gallery:
    """Pictures, the most telling first. ``frame`` has the columns picture (a data URI) and label.

    A column outlines holds transparent pictures that lie on top and switch off. A column width, each picture's width
    in ``unit``, gives a scale bar. A label that has a card leads to it.
    """

    title: str
    frame: pd.DataFrame
    caption: str = ""
    wide: bool = True
    _: KW_ONLY
    across: int = 8
    unit: str = "pixels"
    key: str | None = None  # on a card: the column that holds the card's name, if not the cards' own key
    file: str = ""


@dataclass
class Choice:
    """Alternatives behind a menu. All menus of one title show the same option."""

    title: str
    options: Mapping[str, list["Part"]]


@dataclass
class Menu:
    """A menu of the values of a ``column``: its ``parts`` show the rows that have the chosen one.

    A table that lacks the column is shown whole. It agrees with every Menu and Choice of the same title.
    """

    title: str
    column: str
    parts: Sequence["Part"]


Part = str | Figure | Plot | Table | PlateMap | Network | Gallery | Choice | Menu


@dataclass
class Cards:
    """A look-up card for every name in the first column of ``frame``, which has the best first.

    A card shows its rows of ``frame``, then the ``evidence``: each part draws the rows that hold the card's name in
    the column of that same name (the key), and is left out if there are none.
    """

    kind: str  # gene, treatment, pathway ...
    frame: pd.DataFrame
    evidence: Sequence[Part] = ()
    _: KW_ONLY
    hit: Hits = None  # hits keep their evidence longest when the page is full
    columns: Columns = field(default_factory=dict)
    file: str = ""


@dataclass
class Section:
    """A heading and its parts. One without parts is left out."""

    title: str
    parts: list[Part]


@dataclass
class Report:
    """What an experiment shows below the checks and the summary."""

    sections: list[Section]
    methods: str = ""  # a paragraph for a paper; the page adds the software's version and the input files
    _: KW_ONLY
    cards: Sequence[Cards] = ()
    columns: Columns = field(default_factory=dict)  # what its columns mean, beside the common ones
    terms: Mapping[str, str] = field(default_factory=dict)  # explained wherever the page's text uses them


def label(text: object, longest: int = 0) -> str:
    """Users' text for a :class:`Figure`, where plotly would take it for markup; shortened to ``longest``.

    >>> label("<b>a&b")
    '&lt;b&gt;a&amp;b'
    """
    text = str(text)
    if 0 < longest < len(text):
        text = f"{text[: longest // 2]}…{text[-longest // 2 :]}"
    return html.escape(text, quote=False).replace("%{", "%&#123;")

"""A report's parts, turned into what the template lays out and what the browser draws."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from hcs_torch.report.glossary import Columns, describe
from hcs_torch.report.parts import Cards, Choice, Figure, Gallery, Menu, Network, Part, PlateMap, Table
from hcs_torch.report.plots import Hits, Layer, Plot, Points, hit_mask
from hcs_torch.report.store import Rows
from hcs_torch.tables.wells import positions, split_wells

HIT = "\0hit"  # a column's name that no table has
Spec = dict[str, Any]


@dataclass(frozen=True)
class Place:
    """Where a part stands: under the menus of some columns, and perhaps on cards."""

    menus: tuple[str, ...] = ()
    key: str | None = None  # the cards' column of names
    names: pd.Index | None = None  # of the cards, the hits first
    hits: int = 0  # how many of them


@dataclass
class Node:
    """A part as the template sees it. ``number`` is that of its spec."""

    kind: str
    part: Any
    number: int = -1
    groups: list[list["Node"]] = field(default_factory=list)  # a menu's options, or a table's plots


class Contents:
    """Collects the specs of parts and the tables that these draw."""

    def __init__(self, columns: Columns) -> None:
        self.glossary = columns
        self.specs: list[Spec] = []
        self.tables: list[Rows] = []

    def nodes(self, parts: Iterable[Part], place: Place) -> list[Node]:
        """Add ``parts``."""
        return [self._node(part, place) for part in parts]

    def cards(self, cards: Cards) -> Node:
        """Add one kind of cards."""
        key, hits = cards.frame.columns[0], hit_mask(cards.frame, cards.hit)
        codes, listed = pd.factorize(cards.frame[key])
        first = pd.unique(codes[(codes >= 0) & (False if hits is None else hits)])
        names = pd.Index(listed.to_numpy()[pd.unique(np.r_[first, np.arange(len(listed))])])
        place = Place(key=key, names=names, hits=len(first))
        index = self._rows(pd.DataFrame({"name": names}), Place(), hit=np.ones(len(names), bool))
        facts = Table("", cards.frame, wide=True, hit=cards.hit, columns=cards.columns, file=cards.file)
        spec = {"noun": cards.kind, "names": index, "hits": len(first)}
        return self._added(cards, spec, [self.nodes([facts, *cards.evidence], place)])

    def _added(self, part: Any, spec: Spec, groups: Sequence[list[Node]] = ()) -> Node:
        kind = type(part).__name__
        self.specs.append({"kind": kind, **spec})
        return Node(kind, part, len(self.specs) - 1, list(groups))

    def _node(self, part: Part, place: Place) -> Node:
        match part:
            case str():
                return Node("Text", part)
            case Choice():
                groups = [self.nodes(parts, place) for parts in part.options.values()]
                return self._added(part, {"title": part.title, "options": list(map(str, part.options))}, groups)
            case Menu():
                first = len(self.tables)
                group = self.nodes(part.parts, replace(place, menus=(*place.menus, part.column)))
                tables = [rows.spec for rows in self.tables[first:]]
                return self._added(part, {"title": part.title, "column": part.column, "tables": tables}, [group])
            case Table():
                frame = part.frame.dropna(axis=1, how="all") if len(part.frame) else part.frame
                hits = hit_mask(part.frame, part.hit)
                rows = self._rows(frame, place, hit=hits, key=part.key, columns=part.columns, ranked=True)
                spec = _options(part, "title", "filters", "file") | {"rows": rows}
                return self._added(part, spec, [self.nodes(part.plots, place)])
            case _:
                return self._added(part, self._drawing(part, place))

    def _drawing(self, part: Figure | Plot | PlateMap | Network | Gallery, place: Place) -> Spec:
        spec = _options(part, *(option.name for option in fields(part) if option.name != "caption"))
        match part:
            case Plot():
                lines = {axis: list(spec[axis].items()) for axis in ("x_lines", "y_lines")}
                return spec | lines | {"layers": [self._layer(layer, place) for layer in part.layers]}
            case PlateMap():
                return spec | {"wells": self._wells(part, place), "values": list(part.values.items())}
            case Network():
                nodes = self._rows(part.nodes, Place(place.menus), hit=np.ones(len(part.nodes), bool))
                return spec | {"nodes": nodes, "edges": self._rows(part.edges, Place(place.menus))}
            case Gallery():
                shown = ["picture", "label", *(name for name in ("outlines", "width") if name in part.frame)]
                return spec | {"frame": self._rows(part.frame, place, shown, key=part.key)}
        return spec

    def _layer(self, layer: Layer, place: Place) -> Spec:
        across = [layer.x] if isinstance(layer.x, str) else list(layer.x)
        used = [*across, layer.y, layer.colour, layer.name, *layer.hover, *(layer.interval or ())]
        rows = self._rows(layer.frame, place, used, hit=layer.hit, key=layer.key, ranked=isinstance(layer, Points))
        spec = _options(layer, *(option.name for option in fields(layer) if option.name not in ("frame", "hit")))
        return spec | {"kind": type(layer).__name__, "x": across, "rows": rows}

    def _wells(self, part: PlateMap, place: Place) -> Spec:
        codes, names = pd.factorize(part.wells["well"])
        row, column = positions(*split_wells(pd.Series(names.astype(str))))
        wells = part.wells.assign(well_row=row[codes], well_column=column[codes])
        used = ["plate", "well", "well_row", "well_column", part.content, part.control, part.link]
        return self._rows(wells, Place(place.menus), [*used, *part.values.values()])

    def _rows(
        self,
        frame: pd.DataFrame,
        place: Place,
        used: Sequence[str | None] | None = None,
        *,
        hit: Hits = None,
        key: str | None = None,
        columns: Columns | None = None,
        ranked: bool = False,
    ) -> Spec:
        """Add the ``used`` columns of ``frame``, and those by which its place chooses rows.

        If ``ranked`` rows are cut, each option of a menu keeps its best; else the first options stay whole.
        """
        hits, places = hit_mask(frame, hit), None
        key = None if place.names is None else key or place.key
        menus = [name for name in place.menus if name in frame]
        if used is not None:
            frame = frame[[name for name in dict.fromkeys([*used, *menus, key]) if name is not None]]
        if hits is not None:
            frame = frame.assign(**{HIT: hits})
        if place.names is not None:
            codes, found = pd.factorize(frame[key], use_na_sentinel=False)
            places = place.names.get_indexer(found)[codes]
            if (places < 0).any():
                frame, places = frame[places >= 0], places[places >= 0]
            hits = places < place.hits
        names = map(str, frame.columns)
        described = [{"name": name, **vars(describe(name, columns or {}, self.glossary))} for name in names]
        self.tables.append(Rows(frame, hits, places, menus if ranked else (), {"key": key, "columns": described}))
        return self.tables[-1].spec


def _options(part: Any, *names: str) -> Spec:
    return {name: getattr(part, name) for name in names}

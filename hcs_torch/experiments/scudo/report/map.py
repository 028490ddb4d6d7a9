"""A signature map drawn: in the report, and as a picture of its own."""

from pathlib import Path

import numpy as np
import pandas as pd

from hcs_torch.errors import counted
from hcs_torch.experiments.scudo.method.labels import in_order
from hcs_torch.experiments.scudo.method.maps import SignatureMap
from hcs_torch.experiments.scudo.method.result import ScudoResult
from hcs_torch.io.graph import xml_text
from hcs_torch.report import Network
from hcs_torch.report.figures import colours_of, node_size

MOST_EDGES = 6000  # drawn; more are a grey blot, and slow the page
PICTURE, MARGIN, LEGEND = 640, 20, 240  # pixels
COLOURINGS = {"group": "given group", "predicted": "predicted group", "cluster": "cluster"}


def colourings(part: SignatureMap) -> list[str]:
    """The columns of the samples by which the map can be coloured, the most telling first."""
    return [name for name in COLOURINGS if name in part.samples and part.samples[name].any()]


def kinds_of(result: ScudoResult, part: SignatureMap, by: str) -> tuple[pd.Series, dict[str, str]]:
    """What each sample is coloured by, and the colours. A group has the same colour on both maps."""
    if by != "cluster":
        groups = result.model.groups if result.model else []
        return part.samples[by], colours_of([*groups, *in_order(part.samples[by])])
    names = [
        f"{number}: {name}" if name else f"cluster {number}" for number, name in enumerate(part.clusters["name"], 1)
    ]
    return pd.Series(np.array(names, dtype=object)[part.samples["cluster"] - 1]), colours_of(names)


def drawn_edges(part: SignatureMap) -> pd.DataFrame:
    """The edges to draw: all, or as many of each sample's shortest as fit."""
    if len(part.edges) <= MOST_EDGES:
        return part.edges
    rank = part.backbone["rank"]
    return part.backbone[rank <= max(int((np.bincount(rank).cumsum() <= MOST_EDGES).sum()) - 1, 1)].drop(columns="rank")


def map_network(result: ScudoResult, part: SignatureMap, by: str, title: str, caption: str) -> Network:
    """The map in the report."""
    edges, (kinds, colours) = drawn_edges(part), kinds_of(result, part, by)
    nodes = part.samples[["sample", "x", "y", *colourings(part)]].assign(**{by: kinds.replace("", "none")})
    shown = f"; each sample's shortest are drawn, {len(edges):,} in all" if len(edges) < len(part.edges) else ""
    size = f"{counted(len(nodes), 'sample')} and {counted(len(part.edges), 'edge')}{shown}. "
    colours = {"none": colours[""]} | colours
    return Network(title, nodes, edges, size + caption, colour=by, colours=colours, file="edges.csv")


def write_picture(result: ScudoResult, part: SignatureMap, path: Path) -> None:
    """Write the map as SVG, which needs no browser to make and stays editable."""
    kinds, colours = kinds_of(result, part, colourings(part)[0])
    points = part.samples[["x", "y"]].to_numpy() * [1, -1]
    points -= (points.min(0) + points.max(0)) / 2
    points = (points * (PICTURE / 2 - MARGIN) / (np.abs(points).max() or 1) + PICTURE / 2).round(1)
    pairs = np.stack([drawn_edges(part)[end].cat.codes.to_numpy(np.int64) for end in ("source", "target")], 1)
    strokes = "".join(f"M{a} {b}L{c} {d}" for (a, b), (c, d) in points[pairs].tolist())
    radius = node_size(len(points)) / 2
    present = [kind for kind in colours if kind and (kinds == kind).any()]
    height = max(PICTURE, 2 * MARGIN + 20 * len(present))
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{PICTURE + LEGEND}" height="{height}" '
        'font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>',
        f'<path d="{strokes}" stroke="#cfd6de" stroke-width="0.6" fill="none"/>',
    ]
    for (x, y), name, kind in zip(points.tolist(), part.samples["sample"], kinds, strict=True):
        title = f"<title>{xml_text(name)}</title>"
        lines.append(f'<circle cx="{x}" cy="{y}" r="{radius:.1f}" fill="{colours[kind]}">{title}</circle>')
    for at, kind in enumerate(present):
        y = MARGIN + 20 * at
        lines.append(f'<circle cx="{PICTURE + 10}" cy="{y}" r="6" fill="{colours[kind]}"/>')
        lines.append(f'<text x="{PICTURE + 22}" y="{y + 4}">{xml_text(kind)}</text>')
    path.write_text("\n".join([*lines, "</svg>\n"]), "utf-8")

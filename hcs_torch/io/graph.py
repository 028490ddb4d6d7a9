"""Graphs as GraphML, which Cytoscape, Gephi, igraph and networkx open.

The text is put together column by column: networkx builds a tree of objects, which takes far longer than the analysis.
"""

import re
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd

ROWS_AT_A_TIME = 1 << 16  # some tens of MB as text, so that a million edges never are text all at once
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ENTITIES = {'"': "&quot;", "\n": "&#10;", "\r": "&#13;", "\t": "&#9;"}
_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}


def write_graphml(nodes: pd.DataFrame, edges: pd.DataFrame, path: Path) -> None:
    """Write a graph. The first column of ``nodes`` names them, and the first two of ``edges`` are its ends.

    Every other column becomes an attribute of its own type; a missing value is left out. Nodes also get the attribute
    ``name``, which Cytoscape shows.
    """
    if "name" not in nodes.columns[1:]:
        nodes = pd.concat([nodes, nodes.iloc[:, 0].astype(str).rename("name")], axis=1)
    parts = (("node", nodes, ("id",)), ("edge", edges, ("source", "target")))
    with path.open("w", encoding="utf-8") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n')
        for tag, table, ends in parts:
            for at, (name, dtype) in list(enumerate(table.dtypes.items()))[len(ends) :]:
                kind = _TYPES.get(dtype.kind, "string")
                file.write(f'<key id="{tag}{at}" for="{tag}" attr.name="{xml_text(name)}" attr.type="{kind}"/>\n')
        file.write('<graph edgedefault="undirected">\n')
        for tag, table, ends in parts:
            for start in range(0, len(table), ROWS_AT_A_TIME):
                columns = [column for _, column in table.iloc[start : start + ROWS_AT_A_TIME].items()]
                lines = np.full(len(columns[0]), f"<{tag}", dtype=object)
                for end, column in zip(ends, columns, strict=False):
                    lines += _cells(column, f' {end}="', '">' if end == ends[-1] else '"')
                for at in range(len(ends), len(columns)):
                    lines += _cells(columns[at], f'<data key="{tag}{at}">', "</data>")
                file.write("".join(lines + f"</{tag}>\n"))
        file.write("</graph>\n</graphml>\n")


def xml_text(value: object) -> str:
    """Text for an XML element or attribute. Control characters, which XML cannot hold, become the replacement mark."""
    return escape(_NOT_XML.sub("\ufffd", str(value)), _ENTITIES)


def _cells(column: pd.Series, before: str, after: str) -> np.ndarray:
    codes, distinct = pd.factorize(column)
    spell = _number if column.dtype.kind in _TYPES else xml_text
    return np.array([*(f"{before}{spell(value)}{after}" for value in distinct.tolist()), ""], dtype=object)[codes]


def _number(value: float) -> str:
    return str(value).lower().replace("inf", "Infinity")

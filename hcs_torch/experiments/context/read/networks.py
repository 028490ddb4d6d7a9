"""Networks as edge lists, SIF and the downloads of STRING and GeneMANIA."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.context.read.edges import END_NAMES, KIND_NAMES, end_columns
from hcs_torch.experiments.context.read.names import short_names
from hcs_torch.io.files import ending
from hcs_torch.io.gene_sets import read_gene_sets
from hcs_torch.io.reader.dialect import mentions, sniff
from hcs_torch.io.reader.sheets import Sheet, read_sheets
from hcs_torch.io.reader.table import read_table
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import plain

MOST_RELATIONS = 20  # kinds of edge; a middle column with more holds genes


def read_networks(
    paths: Sequence[Path], named: Mapping[str, str], decimal: str, ledger: Ledger
) -> dict[str, pd.DataFrame]:
    """Tables of edges by name, from edge lists, SIF, and STRING's and GeneMANIA's downloads."""
    tables = {}
    for path, label in zip(paths, short_names(paths), strict=True):
        if ending(path) == ".sif":
            tables[label] = _read_sif(path, ledger)
            continue
        for sheet in read_sheets(path, ledger):
            tables[f"{label} {sheet.name}".strip()] = _read_edges(sheet, named, decimal, ledger)
    return tables


def _read_edges(sheet: Sheet, named: Mapping[str, str], decimal: str, ledger: Ledger) -> pd.DataFrame:
    dialect = sniff(sheet, lambda row: bool(end_columns(row, named)), assume_header=False)
    if dialect.has_header:
        known = {*(name for pair in END_NAMES for name in pair), *KIND_NAMES}
        known |= {plain(named[key]) for key in ("source", "target", "evidence") if key in named}
        return read_table(sheet, ledger, is_text=lambda name: plain(name) in known, known=known, decimal=decimal).frame
    rows, numeric = dialect.rows, dialect.numeric
    if not 2 <= len(numeric) <= 4:
        raise InputError(
            f"{sheet} is no list of edges (it starts with {some(rows[0] if rows else [])}); "
            "give two genes a row, under the header source and target"
        )
    header = ["source", "target", *("weight" if number else "evidence" for number in numeric[2:])]
    if header[2:3] == ["evidence"] and _relation_in_middle(rows):
        header[1:3] = ["evidence", "target"]
    if len(set(header)) < len(header):
        raise InputError(f"{sheet} has no header; add one that names source, target and confidence or cost")
    if "weight" in header:
        ledger.note(f"{sheet} has no header; its numbers are read as confidences, so that more is better.")
    return read_table(sheet, ledger, is_text=lambda name: name != "weight", decimal=decimal, names=header).frame


def _relation_in_middle(rows: list[list[str]]) -> bool:
    """Whether three columns of text are SIF under another ending."""
    first, middle, last = ({row[at] for row in rows if len(row) > 2} for at in range(3))
    few = len(middle) <= min(len(last), MOST_RELATIONS)
    return few and not middle & first and bool(last & first or len(middle) < len(last))


def _sif_lines(sheet: Sheet) -> list[list[str]]:
    """The names on each line. Spaces separate only in a file without tabs."""
    rows = sheet.all_rows()
    if sheet.separator == " " or (sheet.separator != "\t" and not any(any(row[2:]) for row in rows)):
        rows = [(sheet.separator or " ").join(row).split() for row in rows]
    return [[name.strip('"') for name in row if name] for row in rows]


def _read_sif(path: Path, ledger: Ledger) -> pd.DataFrame:
    """A line is a node, a relation and its targets."""
    edges, alone = [], []
    for number, cells in enumerate(_sif_lines(read_sheets(path, ledger, tabs=True)[0]), 1):
        if not cells or cells[0].startswith("#"):
            continue
        if len(cells) == 2:
            raise InputError(f"{path}, line {number}, has two names; SIF needs a relation between them, as in 'A pp B'")
        edges += [(cells[0], target, cells[1]) for target in cells[2:]]
        if len(cells) == 1:
            alone += cells
    ledger.leave_out("node of a SIF file", "has no edge on its line", alone)
    if not edges:
        raise InputError(f"{path} holds no edges; SIF needs lines such as 'A pp B'")
    return pd.DataFrame(edges, columns=["source", "target", "evidence"], dtype=object)


def write_sif(edges: pd.DataFrame, path: Path) -> None:
    """Write source, evidence and target. SIF has no quoting, so a tab or line end in a name becomes a space."""
    cells = edges[["source", "evidence", "target"]].astype(str).replace(r"[\t\r\n]", " ", regex=True)
    path.write_text("".join("\t".join(row) + "\n" for row in cells.to_numpy()), "utf-8", newline="\n")


def read_genes(paths: Sequence[Path], ledger: Ledger) -> list[str]:
    """Every gene of some lists, tables or networks."""
    genes: list[str] = []
    for path in paths:
        if ending(path) == ".sif" or mentions(read_sheets(path)[0], lambda row: bool(end_columns(row, {}))):
            for table in read_networks([path], {}, "auto", ledger).values():
                genes += table[end_columns(table.columns, {})].to_numpy().ravel().tolist()
        else:
            genes += [gene for members in read_gene_sets([path], ledger).values() for gene in members]
    return genes

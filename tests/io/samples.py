"""A small clean sample for every reader, and what the reader makes of a folder that holds it."""

import csv
import io
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import openpyxl
import pandas as pd

from hcs_torch.experiments.context.read.aliases import read_aliases
from hcs_torch.experiments.context.read.gene_tables import read_gene_tables
from hcs_torch.experiments.context.read.networks import read_networks
from hcs_torch.experiments.hitselect.read.counts import read_counts, read_design
from hcs_torch.experiments.images.read.image_files import list_planes
from hcs_torch.experiments.llda.read.scores import read_annotations, read_replicates
from hcs_torch.experiments.scudo.read.expression import read_expression
from hcs_torch.experiments.scudo.read.labels import read_disease_genes, read_labels
from hcs_torch.io.cells.files import read_cells
from hcs_torch.io.files import find_files
from hcs_torch.io.gene_sets import read_gene_sets
from hcs_torch.io.plates.layout import read_layout
from hcs_torch.io.plates.wells import read_wells
from hcs_torch.io.reader.table import read_pairs
from hcs_torch.ledger import Ledger
from hcs_torch.tables.cell_table import text_rule
from hcs_torch.tables.columns import plain

GENES = ["TP53", "KRAS", "NF1", "Pténa", "MYC", "ATM", "CDK1", "BRCA2"]
WELLS = [f"{row}{column:02}" for row in "AB" for column in range(1, 5)]
VALUES = [0.25, -1.5, 12.75, 3.5, 1250.5, -0.75, 7.25, 2.5]
OTHERS = VALUES[::-1]
SAMPLES = [f"s{number}" for number in range(8)]


class Sample(NamedTuple):
    files: dict[str, list[list]]  # rows by file name
    read: Callable  # of paths and a ledger
    header: int | None = 0  # the row whose letter case is free


def table(**columns):
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def grid(title, cells):
    return [[title, 1, 2, 3, 4], ["A", *cells[:4]], ["B", *cells[4:]]]


def _wells(paths, ledger):
    return read_wells(paths, {}, ledger)


def _layout(paths, ledger):
    return read_layout(paths, {}, ledger)


def _expression(paths, ledger):
    return read_expression(paths, ledger)


def _labels(paths, ledger):
    return read_labels(paths, SAMPLES, ledger)


def _rankings(paths, ledger):
    return read_gene_tables(paths, {}, "auto", ledger)


def _networks(paths, ledger):
    return read_networks(paths, {}, "auto", ledger)


def _cells(paths, ledger):
    return pd.concat(read_cells(paths, {}, text_rule({}, ()), "auto", ledger).pieces())


def _planes(paths, ledger):
    planes = list_planes(paths, None, "auto", (), ledger)
    return planes.drop(columns="plate").assign(
        path=planes["path"].map(lambda path: Path(path).name), channel=planes["channel"].str.lower()
    )


_MATRIX = table(gene=GENES, s0=VALUES, s1=OTHERS, s2=VALUES)
_OBJECTS = {"ImageNumber": [1, 1, 1, 1, 2, 2, 2, 2], "ObjectNumber": [1, 2, 3, 4] * 2}
_GROUPS = ["sick", "sick", "sané", "sané"] * 2

READERS = {
    "wells": Sample({"t.csv": table(plate=["P1"] * 8, well=WELLS, area=VALUES, spots=OTHERS)}, _wells),
    "plates": Sample({f"P{n}.csv": table(well=WELLS, area=VALUES, spots=OTHERS) for n in (1, 2)}, _wells),
    "grids": Sample({"t.csv": [*grid("area", VALUES), [], *grid("spots", OTHERS)]}, _wells),
    "layout": Sample({"t.csv": table(plate=["P1"] * 8, well=WELLS, gene=GENES, role=["sample"] * 8)}, _layout),
    "layout grid": Sample({"t.csv": grid("gene", GENES)}, _layout),
    "cellHTS2": Sample(
        {
            "conf.txt": [
                ["Wells:", 96],
                ["Plates:", 1],
                *table(Plate=["*", 1], Well=["*", "A01"], Content=["sample", "neg"]),
            ],
            "annotation.txt": table(Plate=[1] * 8, Well=WELLS, GeneID=GENES),
            "list.txt": table(Filename=["a.txt", "b.txt"], Plate=[1, 1], Replicate=[1, 2]),
        },
        _layout,
    ),
    "readouts": Sample(
        {"t.csv": table(feature=SAMPLES, readout=_GROUPS)},
        lambda paths, ledger: read_pairs(paths, ("feature", "readout"), ledger),
    ),
    "counts": Sample(
        {"t.txt": table(sgRNA=SAMPLES, gene=GENES, t0=range(995, 1003), t14=range(8))},
        lambda paths, ledger: [part.frame for part in read_counts(paths, {}, ledger)],
    ),
    "design": Sample({"t.csv": table(contrast=["é", "b"], control=["t0", "t0"], treated=["t7", "t14"])}, read_design),
    "gene list": Sample({"t.txt": [[gene] for gene in GENES]}, read_gene_sets, None),
    "gene table": Sample({"t.csv": table(gene=GENES, set=_GROUPS)}, read_gene_sets),
    "GMT": Sample({"t.gmt": [["one", "na", *GENES[:5]], ["two", "a pathway", *GENES[4:]]]}, read_gene_sets, None),
    "GMX": Sample({"t.gmx": table(one=["na", *GENES[:4]], two=["a pathway", *GENES[5:], ""])}, read_gene_sets, None),
    "matrix": Sample({"t.csv": _MATRIX}, _expression),
    "GCT": Sample(
        {"t.gct": [["#1.2"], [8, 2], *table(Name=GENES, Description=["na"] * 8, s0=VALUES, s1=OTHERS)]}, _expression, 2
    ),
    "GEO": Sample(
        {
            "t.txt": [
                ["!Series_title", "A study"],
                ["!Sample_characteristics_ch1", "state: sick", "state: well"],
                ["!series_matrix_table_begin"],
                *table(ID_REF=GENES, GSM1=VALUES, GSM2=OTHERS),
                ["!series_matrix_table_end"],
            ]
        },
        _expression,
        3,
    ),
    "labels": Sample({"t.csv": table(sample=SAMPLES, group=_GROUPS)}, _labels),
    "CLS": Sample({"t.cls": [[8, 2, 1], ["#", "sick", "sané"], [0, 0, 1, 1] * 2]}, _labels, None),
    "disease genes": Sample({"t.csv": table(gene=GENES, direction=["up", "down"] * 4)}, read_disease_genes),
    "annotations": Sample({"t.csv": table(gene=GENES, category=_GROUPS)}, read_annotations),
    "replicates": Sample(
        {"t.csv": table(experiment=SAMPLES, treatment=_GROUPS, dose=[1, 10] * 4)},
        lambda paths, ledger: read_replicates(paths, {}, ledger),
    ),
    "ranking": Sample({"t.csv": table(gene=GENES, score=VALUES, fdr=[0.01, 0.5] * 4)}, _rankings),
    "RNK": Sample({"t.rnk": table(gene=GENES, score=VALUES)[1:]}, _rankings, None),
    "network": Sample({"t.tsv": table(source=GENES, target=GENES[::-1], confidence=[0.25, 0.75] * 4)}, _networks),
    "bare edges": Sample({"t.tsv": table(a=GENES, b=GENES[::-1], c=[0.25, 0.75] * 4)[1:]}, _networks, None),
    "SIF": Sample(
        {"t.sif": [["TP53", "pp", *GENES[1:4]], ["MYC", "pd", "ATM"], ["NF1", "pp", "ATM"]]}, _networks, None
    ),
    "aliases": Sample({"t.csv": table(alias=SAMPLES, symbol=GENES)}, read_aliases),
    "cells": Sample({"t.csv": table(plate=["P1"] * 8, well=["A01", "B02"] * 4, cell=range(8), area=VALUES)}, _cells),
    "CellProfiler": Sample(
        {
            "Image.csv": table(ImageNumber=[1, 2], Metadata_Plate=["P1", "P1"], Metadata_Well=WELLS[:2]),
            "Cells.csv": table(**_OBJECTS, AreaShape_Area=VALUES, Parent_Nuclei=[4, 3, 2, 1] * 2),
            "Nuclei.csv": table(**_OBJECTS, AreaShape_Area=OTHERS),
        },
        _cells,
    ),
    "LoadData": Sample(
        {"t.csv": table(Metadata_Well=WELLS, Metadata_Site=[1] * 8, FileName_DNA=[f"{x}.tif" for x in SAMPLES])},
        _planes,
    ),
}


def text(rows, separator=",", mark=".", end="\n", **options):
    stream = io.StringIO()
    rows = [[str(cell).replace(".", mark) if isinstance(cell, float) else cell for cell in row] for row in rows]
    csv.writer(stream, delimiter=separator, lineterminator=end, **options).writerows(rows)
    return stream.getvalue()


def workbook(rows):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(stream)
    return stream.getvalue()


def zipped(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def save(reader, folder, variant=lambda rows, at: text(rows, "\t"), ending=""):
    folder.mkdir()
    for name, rows in READERS[reader].files.items():
        content = variant(rows, READERS[reader].header)
        (folder / (name + ending)).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def result(reader, folder):
    """What ``reader`` makes of the files in ``folder``, as plain values, without what depends on their names."""
    paths, _ = find_files(sorted(folder.iterdir()), "input")
    return _plain(READERS[reader].read(paths, Ledger()))


def _plain(value):
    if isinstance(value, pd.DataFrame):
        columns = {plain(name): _plain(own.tolist()) for name, own in value.items() if name not in ("file", "home")}
        return columns | ({} if value.index.dtype.kind == "i" else {"": [*map(str.lower, value.index)]})
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if pd.api.types.is_list_like(value):
        return [*map(_plain, value)]
    return None if pd.isna(value) else value

"""Expression matrices in the field's formats: plain tables, GCT 1.2 and 1.3, GEO series matrices and AnnData."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some, suggest
from hcs_torch.io.h5ad import HDF5, open_anndata
from hcs_torch.io.matrix import as_matrix, join_samples, matrix_sheet, sheet_matrix
from hcs_torch.io.reader.dialect import HEADER_SEARCH
from hcs_torch.io.reader.sheets import Sheet
from hcs_torch.io.reader.text import first_bytes
from hcs_torch.ledger import Ledger

TABLE_BEGIN, TABLE_END = "!series_matrix_table_begin", "!series_matrix_table_end"


class Expression(NamedTuple):
    """A matrix, with what its file says about the genes and the samples."""

    values: pd.DataFrame  # genes x samples
    genes: pd.DataFrame  # indexed as `values`
    samples: pd.DataFrame  # indexed by its columns
    group: str | None = None  # the column of `samples` that groups them, if their source says so


def read_expression(
    paths: Sequence[Path], ledger: Ledger, gene: str | None = None, decimal: str = "auto", layer: str | None = None
) -> Expression:
    """The samples of all ``paths`` side by side. Each file's format is told from what it holds."""
    return joined([_read(path, ledger, gene, decimal, layer) for path in paths], paths)


def joined(parts: Sequence[Expression], paths: Sequence[Path]) -> Expression:
    """The samples of ``parts``, which were read from ``paths``, side by side."""
    if len(parts) == 1:
        return parts[0]
    values = join_samples([part.values for part in parts], paths)
    return parts[0]._replace(
        values=values, samples=pd.concat([part.samples for part in parts]).set_axis(values.columns)
    )


def as_expression(data: Any, key: str, ledger: Ledger, gene: str | None = None, layer: str | None = None) -> Expression:
    """A caller's DataFrame (genes x samples), Series (one sample) or AnnData (samples x genes)."""
    if isinstance(data, pd.Series):
        data = data.to_frame(key if data.name is None else data.name)
    if not hasattr(data, "obs_names"):
        return _plain(*as_matrix(data, key, ledger, gene))
    return _anndata(data, key, ledger, gene, layer)


def _anndata(data: Any, key: str, ledger: Ledger, gene: str | None, layer: str | None) -> Expression:
    layers = [name for name in data.layers if name]
    if layer is not None and layer not in layers:
        raise InputError(f"layer={layer}: {key} has no such layer; {suggest(layer, layers)}")
    values = data.X if layer is None else data.layers[layer]
    if values is None:
        raise InputError(f"{key} has no X; set layer to one of {some(layers)}")
    values = values.to_memory() if hasattr(values, "to_memory") else values
    values = np.asarray(values.toarray() if hasattr(values, "toarray") else values, np.float64)
    if gene is not None and gene not in data.var:
        raise InputError(f"columns.gene={gene}: var of {key} has no such column; {suggest(gene, data.var)}")
    ids = pd.Index(data.var_names if gene is None else data.var[gene], dtype=object, name="gene")
    matrix = as_matrix(pd.DataFrame(values.T, ids, data.obs_names, copy=False), key, ledger).values
    genes = data.var.select_dtypes(exclude=["number", "bool"]).astype(str).set_axis(matrix.index)
    return Expression(matrix, genes, data.obs.set_axis(data.obs_names.str.strip()).loc[matrix.columns])


def _plain(values: pd.DataFrame, genes: pd.DataFrame, about: dict[str, list[str]] | None = None) -> Expression:
    return Expression(values, genes, pd.DataFrame(about or {}, index=values.columns, dtype=object))


def _read(path: Path, ledger: Ledger, gene: str | None, decimal: str, layer: str | None) -> Expression:
    start = first_bytes(path)
    if start.startswith(HDF5):
        return as_expression(open_anndata(path), str(path), ledger, gene, layer)
    sheet = matrix_sheet(path, ledger, tabs=bool(re.search(rb"#1\.[23]|!Series", start)))
    for at, row in enumerate(sheet.head[:HEADER_SEARCH]):
        if _first(row) in ("#1.2", "#1.3"):
            return _gct(sheet, at, ledger, gene, decimal)
        if _first(row).lower().startswith(("!series_", "!sample_")):
            return _series(sheet, ledger, gene, decimal)
    return _plain(*sheet_matrix(sheet, ledger, gene, decimal))


def _first(row: list[str]) -> str:
    return next(filter(None, row), "")


def _filled_rows(sheet: Sheet, start: int, wanted: int) -> list[int]:
    """The places of the rows with cells from ``start`` on: at least ``wanted``, if the file has so many."""
    while True:
        places = [at for at in range(start, len(sheet.head)) if any(sheet.head[at])]
        if len(places) >= wanted or not sheet.read_on():
            return places


def _gct(sheet: Sheet, start: int, ledger: Ledger, gene: str | None, decimal: str) -> Expression:
    margin = sheet.head[start].index(_first(sheet.head[start]))
    lines = _filled_rows(sheet, start, 3)
    sizes = " ".join(sheet.head[lines[1]]).split() if len(lines) > 2 else []
    if len(sizes) not in (2, 4) or not all(size.isdecimal() for size in sizes):
        raise InputError(f"{sheet} starts as a GCT file, but line 2 does not give its size; export it again")
    rows, columns, gene_fields, sample_fields = [*map(int, sizes), 1, 0][:4]
    lines = _filled_rows(sheet, start, sample_fields + 6)[2 : 3 + sample_fields]
    header, *fields = (sheet.head[at] for at in lines)
    texts = header[margin + 1 : margin + 1 + gene_fields]
    values, genes = sheet_matrix(sheet, ledger, gene, decimal, texts, names=header, skip=lines[-1] + 1)
    if values.shape != (rows, columns):
        ledger.note(
            f"{sheet} announces {rows:,} genes x {columns:,} samples but holds {len(values):,} x {values.shape[1]:,}; "
            "check that it is complete."
        )
    return _plain(values, genes, {_first(row): _under(values.columns, header, row) for row in fields})


def _under(samples: pd.Index, header: list[str], row: list[str]) -> list[str]:
    cells = dict(zip(header, row, strict=False))
    return [cells.get(sample, "") for sample in samples]


def _series(sheet: Sheet, ledger: Ledger, gene: str | None, decimal: str) -> Expression:
    def first_cells() -> list[str]:
        return [_first(row).lower() for row in sheet.head]

    while TABLE_BEGIN not in first_cells()[:-3] and sheet.read_on():
        pass
    marks = first_cells()
    begin = marks.index(TABLE_BEGIN) if TABLE_BEGIN in marks else len(marks)
    lines = [at for at in range(begin + 1, len(marks)) if marks[at]]
    if len(lines) < 2 or TABLE_END in (marks[lines[0]], marks[lines[1]]):
        raise InputError(
            f"{sheet} is a GEO series matrix whose table is empty, as those of sequencing studies are; "
            "download the series' supplementary table of counts from GEO, and give that as input"
        )
    preamble, header = sheet.head[:begin], sheet.head[lines[0]]
    values, genes = sheet_matrix(sheet.until(TABLE_END), ledger, gene, decimal, names=header, skip=lines[0] + 1)
    return _plain(values, genes, _characteristics(preamble, header, values.columns))


def _characteristics(preamble: list[list[str]], header: list[str], samples: pd.Index) -> dict[str, list[str]]:
    """What a series matrix's !Sample lines say of each of ``samples``."""
    about: dict[str, dict[str, str]] = {}
    for row in (row for row in preamble if _first(row).lower().startswith("!sample_")):
        key = _first(row)
        for sample, cell in zip(header, row, strict=False):
            name, colon, value = cell.partition(":")
            named = colon and "characteristics" in key.lower()
            about.setdefault(name.strip() if named else key[8:], {}).setdefault(
                sample, value.strip() if named else cell
            )
    return {name: [said.get(one, "") for one in samples] for name, said in about.items()}

"""Settings that hold either paths or the caller's own data, in the one form that the methods take.

This loads pandas, so an experiment imports it only once it runs.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

import pandas as pd

from hcs_torch.errors import InputError
from hcs_torch.io.gene_sets import read_gene_sets
from hcs_torch.io.plates.layout import read_layout
from hcs_torch.ledger import Ledger
from hcs_torch.run.config import Files, listed
from hcs_torch.run.result import Result
from hcs_torch.tables.gene_sets import sets_in_table
from hcs_torch.tables.genes import gene_column
from hcs_torch.tables.values import cell_text, with_text_header

Model = TypeVar("Model")


def table_of(key: str, given: Any, files: Files, read: Callable[[list[Path]], pd.DataFrame]) -> pd.DataFrame | None:
    """The table that ``read`` makes of the files of ``key``, or else the one ``given``, if any."""
    table = read(files[key]) if key in files else given
    return None if table is None else with_text_header(table, key)


def measured(given: Any, rows: Literal["cells", "wells"]) -> Any:
    """The input ``given``, or if that is a result, the table of ``rows`` that it measured."""
    if not isinstance(given, Result):
        return given
    if (table := given.measurements(rows)) is None:
        raise InputError(f"input is a result without measured {rows}; give one of images, or a table")
    return table


def layout_of(given: Any, files: Files, named: Mapping[str, str], ledger: Ledger) -> pd.DataFrame | None:
    """The layout, if there is one."""
    return table_of("layout", given, files, lambda paths: read_layout(paths, named, ledger))


def gene_sets_of(key: str, given: Any, files: Files, ledger: Ledger) -> dict[str, list[str]] | None:
    """Genes by set: from the files of ``key``, or else from the table or dict ``given``, if any."""
    if key in files:
        return read_gene_sets(files[key], ledger)
    if given is None:
        return None
    sets = sets_in_table(with_text_header(given, key), key) if isinstance(given, pd.DataFrame) else given
    if not isinstance(sets, Mapping) or not sets:
        raise InputError(f"{key} must be a file, a table or a dict with at least one list of genes")
    return {str(name): genes_of(genes) for name, genes in sets.items()}


def genes_of(given: Any) -> list[str]:
    """The names in a caller's table or list of genes, or of one gene."""
    if isinstance(given, pd.DataFrame):
        given = gene_column(with_text_header(given, "a table of genes"), "a table of genes", None, "gene")
    return [name for name in map(cell_text, listed(given)) if name]


def model_of(given: Any, files: Files, kind: type[Model], read: Callable[[list[Path]], Model], run: str) -> Model:
    """The model in a file, or in the result ``given``. ``run`` says which earlier runs have one."""
    model = read(files["model"]) if "model" in files else getattr(given, "model", given)
    if not isinstance(model, kind):
        raise InputError(f"model must be a path, or the result of an earlier run {run}")
    return model

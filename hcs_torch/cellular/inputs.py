"""The input and the layout of an experiment on cells, from files or from the caller's own tables."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from hcs_torch.io.cells.files import cells_in_memory, read_cells
from hcs_torch.ledger import Ledger
from hcs_torch.run.config import Files, RunConfig
from hcs_torch.run.inputs import layout_of, measured
from hcs_torch.tables.cell_table import CellTable, text_rule


def treatment_layout(given: Any, config: RunConfig, files: Files, ledger: Ledger) -> pd.DataFrame | None:
    """The layout, if there is one."""
    named = config.columns
    if "treatment" in named:  # to the layout's reader, the grid that names the wells is that of the genes
        named = {"gene": named["treatment"], **named}
    return layout_of(given, files, named, ledger)


def measurements(
    given: Any, config: RunConfig, features: Iterable[str], files: Files, ledger: Ledger, wells: bool = False
) -> CellTable:
    """A row a cell, or also a row a well if ``wells``. Columns named in ``features`` are read as numbers."""
    is_text = text_rule(config.columns, features)
    if "input" in files:
        return read_cells(files["input"], config.columns, is_text, config.decimal, ledger, wells)
    return cells_in_memory(measured(given, "cells"), is_text, ledger)

"""The column of a table that names its genes."""

import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.tables.columns import OFF, candidates
from hcs_torch.tables.values import as_text
from hcs_torch.tables.vocabulary import LOOSE_GENE_HEADERS


def column_for(table: pd.DataFrame, usual: tuple[str, ...], named: str | None = None) -> str | None:
    """The ``named`` column if the table has it, or else the first with a ``usual`` name."""
    found = [] if named in (None, OFF) else candidates(table.columns, (), named)
    return None if named == OFF else next(iter(found or candidates(table.columns, usual)), None)


def gene_column(table: pd.DataFrame, name: str, named: str | None, key: str) -> pd.Series:
    """The names of a table's genes: its gene column, or its only column of text."""
    texts = [column for column in table if not pd.api.types.is_numeric_dtype(table[column])]
    column = column_for(table, LOOSE_GENE_HEADERS, named) or (texts[0] if len(texts) == 1 else None)
    if column is None:
        raise InputError(f"{name} has no gene column (found: {some(table.columns)}); set columns.{key}")
    return as_text(table[column])

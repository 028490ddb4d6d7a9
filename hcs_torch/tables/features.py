"""Choosing the feature columns of a well table."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import SOURCE, WELL_NAMES, is_bookkeeping, plain, select
from hcs_torch.tables.identify import describe
from hcs_torch.tables.values import as_numbers

FEWEST_NUMBERS = 0.1  # of its filled cells; a column with fewer is a remark that happens to hold a number


def choose_features(
    table: pd.DataFrame,
    wells: pd.DataFrame,
    wanted: Sequence[str],
    unwanted: Sequence[str],
    named: Mapping[str, str],
    ledger: Ledger,
) -> pd.DataFrame:
    """The ``wanted`` columns of ``table`` (default: all measurements) as numbers, judged on the annotated ``wells``.

    A word such as OVER among numbers is a missing value. A cell with digits that is no number is an error.
    """
    header, given = list(table.columns), {plain(name) for name in named.values()}
    identifiers = {name for name in header if plain(name) in WELL_NAMES or plain(name) in given or name == SOURCE}
    if wanted:
        names = [
            name for name in select(header, wanted, "features", "column") if name in wanted or name not in identifiers
        ]
    else:
        names = [name for name in header if name not in identifiers]
        ledger.leave_out("column", "not a measurement", [name for name in names if is_bookkeeping(name)])
        names = [name for name in names if not is_bookkeeping(name)]
    excluded = set(select(header, unwanted, "exclude_features", "column"))
    ledger.leave_out("column", "in exclude_features", [name for name in names if name in excluded])

    rows, kinds, converted, kept = wells.index.to_numpy(), table.dtypes.to_dict(), {}, []
    for name in names:
        if name in excluded:
            continue
        if not (isinstance(kinds[name], np.dtype) and kinds[name].kind in "fiu"):
            numbers = _numbers(table[name], wells, name in wanted, ledger)
            if numbers is None:
                continue
            converted[name] = numbers
        values = converted[name] if name in converted else table[name].to_numpy()
        if np.isfinite(values[rows[0]]) or np.isfinite(values[rows]).any():
            kept.append(name)
        else:
            ledger.leave_out("column", "no values", [name])
    if not kept:
        raise InputError(f"the input has no column of measurements (found: {some(header, 8)}); name one with features")
    return table.assign(**converted)[kept]


def _numbers(column: pd.Series, wells: pd.DataFrame, asked_for: bool, ledger: Ledger) -> np.ndarray | None:
    values, stray = as_numbers(column)
    strays = wells[stray[wells.index]]
    cells = column.iloc[strays.index].astype(str)
    garbled = cells.str.contains(r"\d").to_numpy(bool)
    numbers = np.isfinite(values[wells.index]).sum()
    if len(cells) and not asked_for and (numbers <= garbled.sum() or numbers < FEWEST_NUMBERS * (numbers + len(cells))):
        ledger.leave_out("column", "not a measurement", [column.name])
        return None
    if garbled.any():
        raise InputError(
            f"column {column.name!r} has {cells[garbled].iloc[0]!r} in well {describe(strays[garbled])[0]}, which is "
            "no number; correct it, or leave the column out with exclude_features"
        )
    where = (f"{column.name}, {well}: {cell}" for well, cell in zip(describe(strays), cells, strict=True))
    ledger.leave_out("value", "text in place of a number", where)
    return values

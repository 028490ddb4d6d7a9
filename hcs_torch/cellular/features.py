"""Which columns of a table of cells or wells count as features, and which cells have none worth the name."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from hcs_torch.errors import InputError, some
from hcs_torch.ledger import Ledger
from hcs_torch.tables.cell_table import CellTable, is_label
from hcs_torch.tables.columns import select
from hcs_torch.tables.vocabulary import yes_or_no

A_PLACE = "a position or an object's number"
ON_BORDER, CUT = "on_border", "cut by the field's border"


def take_cut_cells(table: CellTable) -> np.ndarray:
    """Which rows ``images`` marked as cut by the field's border. The mark is taken out of ``table``."""
    if ON_BORDER in table.numbers:
        return table.numbers.pop(ON_BORDER) > 0
    if ON_BORDER not in table.labels:
        return np.zeros(len(table), bool)
    marks = table.labels.pop(ON_BORDER)
    return marks.isin([mark for mark in marks.cat.categories if yes_or_no(mark)]).to_numpy()


def feature_columns(
    table: CellTable,
    wanted: Sequence[str],
    unwanted: Sequence[str],
    rules: Mapping[str, Callable[[str], bool]],
    ledger: Ledger,
) -> list[str]:
    """The ``wanted`` columns of numbers (default: all) but the ``unwanted``.

    Each of the ``rules`` drops further columns for its reason, unless they are wanted by their whole name.
    """
    header = [*table.numbers, *table.labels.columns]
    names = _numeric(table, select(header, wanted, "features", "column") if wanted else header, wanted, ledger)
    excluded = set(select(header, unwanted, "exclude_features", "column"))
    ledger.leave_out("column", "in exclude_features", filter(excluded.__contains__, names))
    names = [name for name in names if name not in excluded]
    for reason, applies in rules.items():
        dropped = dict.fromkeys(name for name in names if name not in wanted and applies(name))
        ledger.leave_out("column", reason, dropped)
        names = [name for name in names if name not in dropped]
    if not names:
        raise InputError(f"the input has no column of measurements (found: {some(header, 8)}); name one with features")
    return names


def _numeric(table: CellTable, names: list[str], wanted: Sequence[str], ledger: Ledger) -> list[str]:
    if words := [name for name in wanted if name in table.labels]:
        raise InputError(f"features={words[0]} names a column of text; name columns of numbers")
    ledger.leave_out("column", "holds text", [name for name in names if name in table.labels and not is_label(name)])
    return [name for name in names if name in table.numbers]

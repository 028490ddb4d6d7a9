"""A plain table of treatment, dose and responses, which may have tens of millions of rows.

It has no plates to check and no wells to place, so it skips the plate stage's row-by-row annotation. Any table with
a column that is not plainly one of these goes through that stage instead.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.conditions import MOST_LEVELS
from hcs_torch.arrayed.screen import PEEK, with_treatment
from hcs_torch.experiments.doses.method.titrations import AS_GIVEN, Titrations, number_titrations
from hcs_torch.experiments.doses.options import DosesOptions
from hcs_torch.io.plates.grids import has_grids
from hcs_torch.io.reader.dialect import mentions
from hcs_torch.io.reader.sheets import Sheet, read_sheets
from hcs_torch.io.reader.table import read_table
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import WELL_NAMES, find_well_columns, plain
from hcs_torch.tables.doses import dose_columns, is_dose_step, parse_doses, unit_column
from hcs_torch.tables.features import is_measurement
from hcs_torch.tables.roles import BLANKS
from hcs_torch.tables.values import as_numbers, as_text, plain_number, with_text_header


@dataclass(frozen=True, kw_only=True)
class _Columns:
    treatment: str
    conditions: dict[str, str]  # by their names in the curves
    dose: str
    unit: str | None
    features: list[str]


def read_plain_table(given: Any, options: DosesOptions, decimal: str, ledger: Ledger) -> Titrations | None:
    """The titrations in ``given``, a DataFrame or a list of paths, if it is one plain table to fit as it is."""
    selecting = ("features", "exclude_features", "negative_controls", "positive_controls")
    if options.normalize != "none" or options.layout is not None or options.changed(selecting):
        return None
    reading = Ledger()
    table = _table(given, options, decimal, reading)
    columns = None if table is None else _columns(table[:PEEK], options)
    if table is None or columns is None or any(table[name].dtype.kind not in "fiu" for name in columns.features):
        return None
    ledger.extend(reading)
    return _titrations(table, columns, ledger)


def _table(given: Any, options: DosesOptions, decimal: str, ledger: Ledger) -> pd.DataFrame | None:
    if isinstance(given, pd.DataFrame):
        return with_text_header(given, "input").set_axis(pd.RangeIndex(1, len(given) + 1))
    sheets = read_sheets(given[0], ledger) if isinstance(given, list) and len(given) == 1 else []
    if len(sheets) != 1:
        return None
    names = WELL_NAMES | {plain(name) for role, name in options.columns.items() if role != "dose"}

    def is_text(name: str) -> bool:
        return plain(name) in names or unit_column([name]) is not None

    def read(sheet: Sheet, ledger: Ledger) -> pd.DataFrame:
        return read_table(sheet, ledger, is_text=is_text, known=names, decimal=decimal).frame

    sheet = sheets[0]
    if sheet.frame is not None:
        return read(sheet, ledger)
    if not mentions(sheet, lambda row: bool(dose_columns(row, options.columns.get("dose")))) or has_grids(sheet):
        return None
    return read(sheet, ledger) if _columns(read(sheet.preview(PEEK), Ledger()), options) else None


def _columns(peek: pd.DataFrame, options: DosesOptions) -> _Columns | None:
    found = find_well_columns(peek.columns, with_treatment(options.columns, list(peek.columns)))
    treatments = [*found.get("treatment", ()), *found.get("gene", ())]
    doses = dose_columns(peek, options.columns.get("dose"))
    roles = {"treatment", "gene", "condition", "time", "replicate"}
    if len(treatments) != 1 or len(doses) != 1 or is_dose_step(doses[0]) or found.keys() - roles:
        return None
    if options.columns.keys() - found.keys() - {"dose"} or any(len(names) > 1 for names in found.values()):
        return None
    unit = unit_column(peek.columns)
    identifiers = {doses[0], unit, *(names[0] for names in found.values())}
    features = [name for name in peek if name not in identifiers]
    # Beside other columns, one with few values may be a condition under a name of its own.
    few_valued = len(features) > 1 and (peek[features].nunique() <= MOST_LEVELS).any()
    if not features or few_valued or any(peek[name].dtype.kind not in "fiu" for name in features):
        return None
    if not all(is_measurement(name, peek.columns) for name in features):
        return None
    conditions = {name: name for name in found.get("condition", ())}
    if "time" in found:
        conditions["time"] = found["time"][0]
    return _Columns(treatment=treatments[0], conditions=conditions, dose=doses[0], unit=unit, features=features)


def _titrations(table: pd.DataFrame, columns: _Columns, ledger: Ledger) -> Titrations:
    measured = table[columns.features]  # all that the result keeps of the table

    def well_names(rows: np.ndarray) -> list[str]:
        return [f"row {number}" for number in measured.index[rows]]

    def responses(features: slice | list[int], device: torch.device) -> Tensor:
        return torch.tensor(measured.iloc[:, features].to_numpy(np.float64, na_value=np.nan).T, device=device)

    treatments = _as_categories(table[columns.treatment])
    conditions = {name: _as_categories(table[source], plain_number) for name, source in columns.conditions.items()}
    keys = {
        "treatment": treatments,
        **{name: values for name, values in conditions.items() if len(values.categories) > 1},
    }
    dose, unit = _doses(table, columns)
    is_unnamed = treatments.categories.str.lower().isin(BLANKS)
    dose = np.where(is_unnamed[treatments.codes], np.nan, dose) if is_unnamed.any() else dose
    undosed = np.flatnonzero(~np.isfinite(dose))
    written = as_text(table[columns.dose].iloc[undosed])
    described = zip(well_names(undosed), treatments[undosed], written, strict=True)
    ledger.leave_out("well", "no treatment, or a dose that is no number", (" ".join(row).strip() for row in described))
    labels, titration = number_titrations(pd.DataFrame(keys, copy=False), dose, unit, well_names)
    return Titrations(
        labels=labels.astype("str"),
        is_control=is_unnamed[labels["treatment"].cat.codes],
        titration=titration,
        dose=dose,
        scales=pd.Series(AS_GIVEN, columns.features),
        responses=responses,
        well_names=well_names,
    )


def _as_categories(column: pd.Series, spell: Callable[[str], str] | None = None) -> pd.Categorical:
    """:func:`as_text`, and then ``spell``, with work for each distinct value only."""
    codes, distinct = pd.factorize(column)
    words = as_text(pd.Series(distinct)).tolist() + [""] * bool(codes.min() < 0)  # code -1 takes the last
    merged, categories = pd.factorize(np.array(words if spell is None else [*map(spell, words)], object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(categories, "str"), validate=False)


def _doses(table: pd.DataFrame, columns: _Columns) -> tuple[np.ndarray, np.ndarray | str]:
    """Each row's dose, and its unit or the one that all have."""
    column = table[columns.dose]
    if column.dtype.kind in "fiu" and columns.unit is None:
        return as_numbers(column)[0], parse_doses(pd.Series([1.0], name=columns.dose)).units[0]
    doses = parse_doses(column, None if columns.unit is None else table[columns.unit], strict=True)
    return doses.amounts, doses.units

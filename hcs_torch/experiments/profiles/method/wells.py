"""From the rows of the input to a matrix with a row a well."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.cellular.copies import copied_wells, without_wells
from hcs_torch.cellular.features import A_PLACE, CUT, feature_columns, take_cut_cells
from hcs_torch.cellular.treatments import CONTROL, mark_controls
from hcs_torch.cellular.wells import find_wells
from hcs_torch.errors import InputError, counted, some
from hcs_torch.experiments.profiles.options import ProfilesOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import budget, split
from hcs_torch.ops.segments import Segments
from hcs_torch.ops.sort import median
from hcs_torch.tables.cell_table import CELL_NAMES, CellTable, is_place
from hcs_torch.tables.columns import candidates, find_well_columns

MOST_MISSING = 0.1  # of the wells, for a feature that is kept; its gaps count as no effect
EMPTY_WELL = 0.5  # of the features: a well that lacks more has no profile
HOST_BYTES = 256 << 20  # of the input that is gathered at a time


@dataclass
class WellTable:
    """The wells, their features, and the codes by which ops group them."""

    wells: pd.DataFrame
    values: Tensor  # (wells, features); NaN where missing
    features: list[str]

    def __post_init__(self) -> None:
        self.is_control = (self.wells["role"] == CONTROL).to_numpy()
        self.plate_codes = pd.factorize(self.wells["plate"])[0]
        self.treatment_codes, self.treatments = pd.factorize(self.wells["treatment"].mask(self.is_control))
        self.control, self.plate, self.treatment = (
            torch.tensor(codes, device=self.values.device)
            for codes in (self.is_control, self.plate_codes, self.treatment_codes)
        )

    def subset(self, kept: np.ndarray) -> "WellTable":
        """The wells that are ``kept`` (wells,)."""
        rows = torch.tensor(np.flatnonzero(kept), device=self.values.device)
        return WellTable(self.wells[kept].reset_index(drop=True), self.values[rows], self.features)

    def drop_features(self, dropped: Tensor, reason: str, ledger: Ledger) -> None:
        """Leave out the features that are ``dropped`` (features,)."""
        names, flags = np.array(self.features, object), dropped.cpu().numpy()
        if flags.all():
            raise InputError(f"every feature is {reason} ({some(names)}); check the input, or choose other features")
        if flags.any():
            ledger.leave_out("feature", reason, names[flags])
            self.features, self.values = names[~flags].tolist(), self.values[:, ~dropped]


def well_table(
    table: CellTable, layout: pd.DataFrame | None, options: ProfilesOptions, device: torch.device, ledger: Ledger
) -> WellTable:
    """Name the wells, and give each the mean or median of its rows. The numbers of ``table`` are used up."""
    is_cut = take_cut_cells(table)
    labels = _with_wells(table.labels, options, ledger)
    wells, rows = find_wells(labels, layout, options.columns, options.control, ledger, every_dose=True)
    wells = mark_controls(wells, options.control, (), "Profiles are measured against the controls", ledger)
    wells, well = _without_cut_cells(wells, rows["well"].to_numpy(), is_cut, ledger)
    _require_both(wells, options)
    wells["treatment"] = wells["treatment"].mask(wells["role"] == CONTROL, wells["compound"])  # without a dose
    wells["rows"] = np.bincount(well[well >= 0], minlength=len(wells))
    if aggregated := bool(wells["rows"].max() > 1):
        typical = counted(int(wells["rows"].median()), "row")
        ledger.note(f"A well's profile is the {options.aggregate} of its cells or fields, typically {typical}.")
    rules = {A_PLACE: is_place} if options.select or aggregated else {}
    features = feature_columns(table, options.features, options.exclude_features, rules, ledger)
    copied = copied_wells(wells, well, [table.numbers[name] for name in features], ledger)
    wells, well = without_wells(wells, well, np.any([*copied.values()], axis=0))
    values = _aggregate([table.numbers.pop(name) for name in features], well, options.aggregate, device)
    measured = _without_gaps(WellTable(wells, values, features), options.select, ledger)
    if options.normalize != "none" and measured.values[measured.control].isnan().all():
        raise InputError(
            "no control well has values for most features; check their rows, or set control to other wells"
        )
    return measured


def _with_wells(labels: pd.DataFrame, options: ProfilesOptions, ledger: Ledger) -> pd.DataFrame:
    """``labels``, in which each row is a well of its own if none is named."""
    found = find_well_columns(labels.columns, options.columns)
    if "well" in found or found.keys() >= {"row", "column"} or "well" in options.columns:
        return labels
    if cell := candidates(labels.columns, CELL_NAMES[:6], options.columns.get("cell")):
        raise InputError(f"the input has cells ({cell[0]}) but no wells; name their column with columns.well")
    ledger.note("The input has no well column, so each row counts as a well; see columns.well.")
    return labels.assign(well=pd.Categorical(np.arange(1, len(labels) + 1).astype(str)))


def _without_cut_cells(
    wells: pd.DataFrame, well: np.ndarray, is_cut: np.ndarray, ledger: Ledger
) -> tuple[pd.DataFrame, np.ndarray]:
    """The ``wells`` that have a whole cell, and the ``well`` of each such cell among them, or -1."""
    if not is_cut.any():
        return wells, well
    ledger.note(f"Left out of the profiles: {counted(int(is_cut[well >= 0].sum()), 'cell')} {CUT}.")
    well = np.where(is_cut, -1, well)
    emptied = np.bincount(well[well >= 0], minlength=len(wells)) == 0
    ledger.leave_out("well", f"all its cells are {CUT}", wells["plate"][emptied] + " " + wells["well"][emptied])
    return without_wells(wells, well, emptied)


def _require_both(wells: pd.DataFrame, options: ProfilesOptions) -> None:
    is_control, names = wells["role"] == CONTROL, wells["treatment"].value_counts().index
    if is_control.all():
        raise InputError(f"every well is a control ({some(names)}); set control to the untreated wells alone")
    if not is_control.any() and options.normalize != "none":
        raise InputError(f"no control was found (treatments: {some(names)}); set control, or normalize=none")


def _aggregate(columns: list[np.ndarray], well: np.ndarray, how: str, device: torch.device) -> Tensor:
    """The ``columns`` by ``well`` (-1 for none) as a matrix (wells, features), ignoring what is missing or infinite."""
    rows = np.flatnonzero(well >= 0)
    wells = Segments.of(torch.tensor(well[rows], dtype=torch.int64, device=device))
    rows = rows[wells.order.cpu().numpy()]
    values = torch.empty(wells.count, len(columns), device=device)
    for block in split(len(columns), 16 * len(rows), min(budget(device), HOST_BYTES)):
        gathered = torch.from_numpy(np.stack([column.take(rows) for column in columns[block]])).to(device)
        gathered.nan_to_num_(torch.nan, torch.nan, torch.nan)
        if len(rows) > wells.count:
            gathered = wells.join(
                [slab.nanmean(2) if how == "mean" else median(slab) for slab in wells.slabs(gathered)]
            )
        values[:, block] = gathered.T
    return values


def _without_gaps(table: WellTable, strict: bool, ledger: Ledger) -> WellTable:
    """Leave out the wells that lack most features, and the features that all lack, or if ``strict`` that many do."""
    if not table.values.sum().isnan():
        return table
    table.drop_features(table.values.isnan().all(0), "without any value", ledger)
    lacking = table.values.isnan().float().mean(1)
    empty = lacking > EMPTY_WELL + (1 - EMPTY_WELL) * median(lacking)
    lost = table.wells[empty.cpu().numpy()]
    ledger.leave_out("well", "most of its features are missing", lost["plate"] + " " + lost["well"])
    table = table.subset(~empty.cpu().numpy())
    if table.is_control.all():
        raise InputError("no treated well has values for most features; choose features that the wells have")
    share = table.values.isnan().float().mean(0)
    if strict:
        table.drop_features(share > median(share).clamp(min=MOST_MISSING), "missing in too many wells", ledger)
    if gaps := int(table.values.isnan().sum()):
        ledger.note(f"{counted(gaps, 'missing value')} counted as those of a typical control well.")
    return table

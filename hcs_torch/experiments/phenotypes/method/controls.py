"""The control model: which cells, wells and features it rests on, and the scores that it gives."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd
import torch

from hcs_torch.cellular.position import PlatePositions
from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.errors import counted, some
from hcs_torch.experiments.phenotypes.method.boundary import Folds, control_curve, draw_boundary, score
from hcs_torch.experiments.phenotypes.method.cells import Cells, Scale
from hcs_torch.experiments.phenotypes.method.model import ControlModel
from hcs_torch.experiments.phenotypes.method.position import WellMeans, correct_position
from hcs_torch.experiments.phenotypes.method.reproducibility import FEWEST_WELLS, select_reproducible
from hcs_torch.experiments.phenotypes.method.scaling import FEWEST_CONTROLS, Moments
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions

FEWEST_FOLDS, MOST_FOLDS = 5, 20
FOLD_CELLS = 20_000  # over all folds: the cells that a fold's model lacks matter most, and cost least, when few


@dataclass(frozen=True, kw_only=True)
class Scored:
    """The model, the scale of these plates, and each cell's score (NaN if it is left out)."""

    model: ControlModel
    scale: Scale
    scores: np.ndarray
    in_model: np.ndarray  # (wells,)
    well_means: WellMeans
    tables: dict[str, pd.DataFrame]  # on QC and on the number of control cells, by their names in the result


def usable_controls(cells: Cells, pooled: bool) -> np.ndarray | str:
    """The control cells, or why there are too few. Plates that lack their own are left out, unless ``pooled``."""
    is_control = (cells.wells["role"] == CONTROL).to_numpy()
    rows = cells.rows(is_control)
    if not is_control.any():
        return f"no control is named (treatments: {some(cells.wells['treatment'].unique())}); set control"
    if len(rows) < FEWEST_CONTROLS:
        return f"it needs {FEWEST_CONTROLS} control cells at the very least, and there are {len(rows)}"
    poor = np.bincount(cells.plate_of_well, cells.count(rows)) < FEWEST_CONTROLS
    remedy = "scale=pooled scales by all controls together, if the plates are alike"
    if pooled or not poor.any():
        return rows
    if poor.all():
        return f"no plate has the {FEWEST_CONTROLS} control cells that its scale needs; {remedy}"
    cells.leave_out(cells.rows(poor[cells.plate_of_well]), "its plate has too few control cells")
    cells.ledger.note(
        f"Plates with under {FEWEST_CONTROLS} control cells were not scored: {some(cells.plates[poor])}; {remedy}."
    )
    return cells.rows(is_control)


def fit_controls(
    cells: Cells, features: list[str], positions: PlatePositions, options: PhenotypesOptions
) -> Scored | str:
    """Scale, correct for position, choose the reproducible features and wells, fit the boundary, and score."""
    ledger, pooled = cells.ledger, options.scale == "pooled"
    if isinstance(rows := usable_controls(cells, pooled), str):
        return rows
    groups = _Groups.of(cells, rows, options.seed)
    moments = Moments.of(cells, rows, groups.group, features, pooled).with_units(cells, features)
    informative = moments.varying(groups.every) | (moments.unit > 0)
    ledger.leave_out("feature", "the same in all cells of a plate", _among(features, ~informative))
    features, moments = _among(features, informative), moments.features(informative)
    if not features:
        return "every feature is the same in all cells"
    doubt = (
        f"{counted(len(rows), 'control cell')} are far too few to learn what is normal in {len(features):,} features"
    )
    doubt = doubt if len(rows) < len(features) else ""

    with ledger.stage("position"):
        scale = moments.scale(groups.every)
        well_means = correct_position(cells, features, moments.unit == 0, scale, positions, options.position)
        if cells.offsets:
            moments = replace(Moments.of(cells, rows, groups.group, features, pooled), unit=moments.unit)
    with ledger.stage("feature QC"):
        selection = select_reproducible(cells, rows, features, moments.scale(groups.every), options)
    features, moments = _among(features, selection.features), moments.features(selection.features)
    scale, folds = groups.deal(rows, moments, selection.wells)
    _remark(cells, folds.rows, groups.are_wells, pooled)

    with ledger.stage("control model"):
        boundary, cut, scores = draw_boundary(cells, folds, features, scale, options)
        curve = control_curve(cells, folds, features, options)
    with ledger.stage("score"):
        others = np.flatnonzero((cells.reason == 0) & np.isnan(scores))
        scores[others] = score(cells, others, features, boundary, scale)
    plates = torch.tensor(np.unique(cells.plate_of_well[cells.well[folds.rows]]), device=cells.device)
    typical = Scale(*(part[plates].mean(0, keepdim=True) for part in scale))
    return Scored(
        model=ControlModel(features=features, boundary=boundary, cut=cut, scale=typical, doubt=doubt),
        scale=scale,
        scores=scores,
        in_model=selection.wells,
        well_means=well_means,
        tables={"qc_path": selection.path, "control_cdfs": selection.cdfs, "control_curve": curve},
    )


def _among(features: list[str], chosen: np.ndarray) -> list[str]:
    return list(compress(features, chosen))


@dataclass(frozen=True, kw_only=True)
class _Groups:
    """The control cells in the units that are dealt to folds: wells, or random parts of them if they are too few."""

    group: np.ndarray  # of each control cell
    well: np.ndarray  # of each group
    part: np.ndarray  # of each group, within its well
    folds: int
    are_wells: bool

    @classmethod
    def of(cls, cells: Cells, rows: np.ndarray, seed: int) -> "_Groups":
        are_wells = int(np.count_nonzero(cells.count(rows))) >= FEWEST_WELLS
        folds = int(np.clip(FOLD_CELLS // len(rows), FEWEST_FOLDS, MOST_FOLDS))
        part = 0 if are_wells else np.random.default_rng(seed).permutation(len(rows)) % folds
        keys, group = np.unique(cells.well[rows].astype(np.int64) * folds + part, return_inverse=True)
        return cls(group=group, well=keys // folds, part=keys % folds, folds=folds, are_wells=are_wells)

    @property
    def every(self) -> np.ndarray:
        return np.ones(len(self.well), bool)

    def deal(self, rows: np.ndarray, moments: Moments, kept_wells: np.ndarray) -> tuple[Scale, Folds]:
        """The scale that the kept wells give, and their cells in folds. Wells are in order, so plates are dealt out."""
        kept = kept_wells[self.well]
        scale = moments.scale(kept, moments.scale(self.every))
        fold = (kept.cumsum() - 1) % self.folds if self.are_wells else self.part
        scales = [moments.scale(kept & (fold != at), scale) for at in range(fold[kept].max() + 1)]
        return scale, Folds(rows=rows[kept[self.group]], fold=fold[self.group[kept[self.group]]], scales=scales)


def apply_controls(
    cells: Cells, model: ControlModel, positions: PlatePositions, options: PhenotypesOptions
) -> Scored | str:
    """Score later plates, each scaled by its own controls, or all as the model's plates were if they have none."""
    saved, pooled = Scale(*(part.expand(len(cells.plates), -1) for part in model.scale)), options.scale == "pooled"
    rows = usable_controls(cells, pooled)
    if isinstance(rows, str) and not pooled:
        return f"each plate is scaled by its own controls, and {rows}, or scale=pooled to use the model's scale"
    if isinstance(rows, str):
        cells.ledger.note(
            "Without controls, cells were scaled as the model's were: a change of staining will pass for a phenotype."
        )

    def scale_and_varying() -> tuple[Scale, np.ndarray]:
        if isinstance(rows, str):
            return saved, np.ones(len(model.features), bool)
        group = np.unique(cells.well[rows], return_inverse=True)[1]
        moments, every = Moments.of(cells, rows, group, model.features, pooled), np.ones(group.max() + 1, bool)
        return moments.scale(every, saved), moments.varying(every)

    scale, varying = scale_and_varying()
    with cells.ledger.stage("position"):
        well_means = correct_position(cells, model.features, varying, scale, positions, options.position)
        scale = scale_and_varying()[0] if cells.offsets else scale
    scores = np.full(len(cells.well), np.nan)
    with cells.ledger.stage("score"):
        scores[cells.rows()] = score(cells, cells.rows(), model.features, model.boundary, scale)
    in_model = np.zeros(len(cells.wells), bool)
    return Scored(model=model, scale=scale, scores=scores, in_model=in_model, well_means=well_means, tables={})


def _remark(cells: Cells, rows: np.ndarray, by_wells: bool, pooled: bool) -> None:
    lone = np.bincount(cells.plate_of_well, cells.count(rows) > 0) == 1
    if not by_wells:
        cells.ledger.note(
            f"With under {FEWEST_WELLS} control wells, the boundary was calibrated on left-out cells, which cannot "
            "show how wells differ: penetrance may be too high."
        )
    elif lone.any() and not pooled:
        plates = some(cells.plates[lone])
        cells.ledger.note(f"Plates scaled by a single control well may show too high a penetrance: {plates}.")

"""The control model: which cells, wells and features it rests on, and the scores that it gives."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.errors import counted, some
from hcs_torch.experiments.phenotypes.method.boundary import Folds, control_curve, draw_boundary, score
from hcs_torch.experiments.phenotypes.method.cells import Cells, Scale
from hcs_torch.experiments.phenotypes.method.model import ControlModel
from hcs_torch.experiments.phenotypes.method.reproducibility import FEWEST_WELLS, select_reproducible
from hcs_torch.experiments.phenotypes.method.scaling import FEWEST_CONTROLS, Moments
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions

FEWEST_FOLDS, MOST_FOLDS = 5, 20
FOLD_CELLS = 20_000  # over all folds: the cells that a fold's model lacks matter most, and cost least, when few
ENOUGH_CONTROLS = 8000  # cells; the paper saw penetrance rise with fewer


class Scored(NamedTuple):
    """The model, the scale of these plates, and each cell's score (NaN if it is left out)."""

    model: ControlModel
    scale: Scale
    scores: np.ndarray
    in_model: np.ndarray  # (wells,)
    qc_path: pd.DataFrame
    curve: pd.DataFrame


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


def fit_controls(cells: Cells, features: list[str], options: PhenotypesOptions) -> Scored | str:
    """Scale, choose the reproducible features and wells, fit and calibrate the boundary, and score every cell."""
    ledger, pooled = cells.ledger, options.scale == "pooled"
    if isinstance(rows := usable_controls(cells, pooled), str):
        return rows
    by_wells = int(np.count_nonzero(cells.count(rows))) >= FEWEST_WELLS
    folds = int(np.clip(FOLD_CELLS // len(rows), FEWEST_FOLDS, MOST_FOLDS))
    part = 0 if by_wells else np.random.default_rng(options.seed).permutation(len(rows)) % folds
    keys, group = np.unique(cells.well[rows].astype(np.int64) * folds + part, return_inverse=True)
    moments, everyone = Moments.of(cells, rows, group, features, pooled), np.ones(len(keys), bool)

    def keep(kept: np.ndarray, reason: str = "") -> None:
        nonlocal features, moments
        ledger.leave_out("feature", reason, np.array(features, object)[~kept] if reason else ())
        features, moments = [name for name, stays in zip(features, kept, strict=True) if stays], moments.features(kept)

    keep(moments.varying(everyone), "constant in the controls")
    if not features:
        return "every feature is constant in the control cells"
    doubt = ""
    if len(rows) < len(features):
        count = counted(len(rows), "control cell")
        doubt = f"{count} are far too few to learn what is normal in {len(features):,} features"
    with ledger.stage("feature QC"):
        selection = select_reproducible(cells, rows, features, moments.scale(everyone), options)
    keep(selection.features)
    groups = selection.wells[keys // folds]
    scale = moments.scale(groups, moments.scale(everyone))
    rows, group = rows[groups[group]], group[groups[group]]
    fold_of = (groups.cumsum() - 1) % folds if by_wells else keys % folds  # wells are in order, so plates are dealt out
    fold, folds = fold_of[group], int(fold_of[groups].max()) + 1
    dealt = Folds(rows, fold, [moments.scale(groups & (fold_of != at), scale) for at in range(folds)])
    _remark(cells, rows, by_wells, pooled)

    with ledger.stage("control model"):
        boundary, cut, scores = draw_boundary(cells, dealt, features, scale, options)
        curve = control_curve(cells, dealt, features, options)
    with ledger.stage("score"):
        others = np.flatnonzero((cells.reason == 0) & np.isnan(scores))
        scores[others] = score(cells, others, features, boundary, scale)
    plates = torch.tensor(np.unique(cells.plate_of_well[cells.well[rows]]), device=cells.device)
    typical = Scale(*(part[plates].mean(0, keepdim=True) for part in scale))
    model = ControlModel(features, boundary, cut, typical, doubt)
    return Scored(model, scale, scores, selection.wells, selection.path, curve)


def apply_controls(cells: Cells, model: ControlModel, pooled: bool) -> Scored | str:
    """Score later plates, each scaled by its own controls, or all as the model's plates were if they have none."""
    saved = Scale(*(part.expand(len(cells.plates), -1) for part in model.scale))
    rows = usable_controls(cells, pooled)
    if isinstance(rows, str) and not pooled:
        return f"each plate is scaled by its own controls, and {rows}, or scale=pooled to use the model's scale"
    if isinstance(rows, str):
        scale = saved
        cells.ledger.note(
            "Without controls, cells were scaled as the model's were: a change of staining will pass for a phenotype."
        )
    else:
        group = np.unique(cells.well[rows], return_inverse=True)[1]
        scale = Moments.of(cells, rows, group, model.features, pooled).scale(np.ones(group.max() + 1, bool), saved)
    scores = np.full(len(cells.well), np.nan)
    with cells.ledger.stage("score"):
        scores[cells.rows()] = score(cells, cells.rows(), model.features, model.boundary, scale)
    return Scored(model, scale, scores, np.zeros(len(cells.wells), bool), pd.DataFrame(), pd.DataFrame())


def _remark(cells: Cells, rows: np.ndarray, by_wells: bool, pooled: bool) -> None:
    note, count = cells.ledger.note, counted(len(rows), "control cell")
    if len(rows) < ENOUGH_CONTROLS:
        note(
            f"There are {count}; the paper needed {ENOUGH_CONTROLS:,}. See whether the report's curve has levelled off."
        )
    lone = np.bincount(cells.plate_of_well, cells.count(rows) > 0) == 1
    if not by_wells:
        note(
            f"With under {FEWEST_WELLS} control wells, the boundary was calibrated on left-out cells, which cannot "
            "show how wells differ: penetrance may be too high."
        )
    elif lone.any() and not pooled:
        note(f"Plates scaled by a single control well may show too high a penetrance: {some(cells.plates[lone])}.")

"""A boundary round the control cells, calibrated on wells that it has not seen."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.experiments.phenotypes.method.cells import Cells, Scale, some_rows
from hcs_torch.experiments.phenotypes.method.scaling import FEWEST_CONTROLS
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.ops.density.svm import Boundary, fit_one_class
from hcs_torch.ops.sort import quantile

ON_THE_BOUNDARY = 1e-5  # a score this near 0 has its sign from rounding, and with counts a third of the cells share one
FLAT, FLAT_SHARE = 1e-4, 0.01  # where more left-out cells score this near 0, the score cannot rank them
FLAT_FEATURES = 2  # with no more, they always do
TIGHT_NU, TIGHT_CELLS = 0.6, 4000  # of a fit that slopes through the tails; it has many vectors, but needs few cells
TIGHT_GRID = 1 / 32  # SDs: cells this close are fitted as one, which spares the solver hundreds of near copies
TIE_SHARE, TIE_CELLS = 0.01, 3  # of a plate's control cells: so many with one score are a tie that the cut must clear
PROBE_CELLS = 4000  # treated cells whose penetrance is followed as the controls grow
CURVE_POINTS, CURVE_TOLERANCE, CURVE_MARGIN = 7, 0.05, 1e-3  # rough fits will do; their scores are good to the margin


class Folds(NamedTuple):
    """The control cells, the fold of each, and for each fold the scale that the others give."""

    rows: np.ndarray
    fold: np.ndarray
    scales: list[Scale]


def draw_boundary(
    cells: Cells, folds: Folds, features: list[str], scale: Scale, options: PhenotypesOptions
) -> tuple[Boundary, float, np.ndarray]:
    """The boundary, its cut, and the control cells' scores when they were left out (NaN for other cells).

    With few features or only counts, the SVM's score is level over most of the control cells, and fewer than ``nu``
    of them can be told from the rest. A tighter boundary leaves them on its slope, where the cut can part them.
    """
    rows, fold, scales = folds

    def fit(tight: bool) -> tuple[Boundary, np.ndarray]:
        most = min(options.control_cells, TIGHT_CELLS) if tight else options.control_cells
        fitted = some_rows(np.arange(len(rows)), most, options.seed)
        raw, plate = cells.values(rows[fitted], features), cells.plate(rows[fitted])
        x = torch.stack([each.apply(raw, plate) for each in (*scales, scale)])
        x = (x / TIGHT_GRID).round_().mul_(TIGHT_GRID) if tight else x
        used = torch.tensor(fold[fitted] != np.arange(len(x))[:, None], device=cells.device)
        used |= ~used.any(1, keepdim=True)  # should one well hold all sampled cells
        found = fit_one_class(x, used, TIGHT_NU if tight else options.nu)
        if (violation := float(found.violation.max())) > CURVE_TOLERANCE:
            cells.ledger.note(f"The control model did not converge (violation {violation:.2g}); its scores are rough.")
        scores = np.full(len(cells.well), np.nan)
        for at, fold_scale in enumerate(scales):
            scores[rows[fold == at]] = score(cells, rows[fold == at], features, Boundary.of(found, x, at), fold_scale)
        return Boundary.of(found, x, len(scales)), scores

    tight = options.boundary == "calibrated" and len(features) <= FLAT_FEATURES
    boundary, scores = fit(tight)
    if options.boundary == "paper":
        return boundary, -ON_THE_BOUNDARY, scores
    if not tight and np.mean(np.abs(scores[rows]) < FLAT) > FLAT_SHARE:
        boundary, scores = fit(tight := True)
    cut = min(float(np.quantile(scores[rows], options.nu)), -ON_THE_BOUNDARY)
    fitted_scores = score(cells, rows, features, boundary, scale)
    if not tight:  # support vectors share the score 0 without being alike
        fitted_scores[fitted_scores > -FLAT] = np.nan
    return boundary, _clear_of_ties(cut, fitted_scores, cells.plate_of_well[cells.well[rows]], options.nu), scores


def _clear_of_ties(cut: float, scores: np.ndarray, plate: np.ndarray, nu: float) -> float:
    """Lower ``cut`` until no common value puts over ``nu`` of a plate's control cells, with these ``scores``, outside.

    Cells with the same counts are all inside or all outside. The cut goes half way down to the next score, so that
    the slightly different scale of a later plate does not carry them over it.
    """
    for on_plate in (scores[plate == number] for number in np.unique(plate)):
        values, counts = np.unique(on_plate[~np.isnan(on_plate)].round(5), return_counts=True)
        common = (counts >= max(TIE_SHARE * len(on_plate), TIE_CELLS)) & (counts.cumsum() > nu * len(on_plate))
        if common.any():
            at = common.argmax()
            cut = min(cut, float(values[at] + (values[at - 1] if at else -1)) / 2 - ON_THE_BOUNDARY)
    return cut


def score(cells: Cells, rows: np.ndarray, features: list[str], boundary: Boundary, scale: Scale) -> np.ndarray:
    """The scores of the cells ``rows``."""

    def block_scores(block: np.ndarray) -> np.ndarray:
        return boundary.score(cells.z(block, features, scale)).cpu().numpy()

    return np.concatenate([np.empty(0), *cells.in_blocks(block_scores, rows, len(features), "Scoring cells")])


def control_curve(cells: Cells, folds: Folds, features: list[str], options: PhenotypesOptions) -> pd.DataFrame:
    """Penetrance of the first fold's control cells and of treated cells, as more of the other controls are used."""
    seed, first, scale = options.seed, folds.fold == 0, folds.scales[0]
    rows = np.random.default_rng(seed).permutation(folds.rows[~first])[: options.control_cells]
    sizes = [size for step in range(CURVE_POINTS - 1, 0, -1) if (size := len(rows) >> step) >= FEWEST_CONTROLS]
    x, sizes = cells.z(rows, features, scale).expand(len(sizes) + 1, -1, -1), [*sizes, len(rows)]
    used = torch.arange(len(rows), device=x.device) < torch.tensor(sizes, device=x.device)[:, None]
    found = fit_one_class(x, used, options.nu, CURVE_TOLERANCE)
    boundaries = [Boundary.of(found, x, at) for at in range(len(x))]

    def probe(probed: np.ndarray) -> Tensor:
        z = cells.z(some_rows(probed, PROBE_CELLS, seed), features, scale)
        return torch.stack([boundary.score(z) for boundary in boundaries])

    controls, treated = probe(folds.rows[first]), probe(cells.rows(cells.wells["role"] != CONTROL))
    outside = {
        "controls_paper": controls < -CURVE_MARGIN,
        "treated_paper": treated < -CURVE_MARGIN,
        "treated_calibrated": treated < quantile(controls, options.nu)[:, None].clamp(max=-CURVE_MARGIN),
    }
    shares = {name: flags.double().mean(1).cpu().numpy() for name, flags in outside.items()}
    return pd.DataFrame({"control_cells": sizes, **shares})

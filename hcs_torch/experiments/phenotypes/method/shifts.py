"""What chance shifts of whole wells do to penetrance.

A well whose cells are all a little brighter has more of them outside, as the square of its shift. If wells vary mainly
in one way, a few therefore lie much further out than the controls' penetrance suggests. The shifts themselves are
about normal, and what one does is measured by moving control cells as far and scoring them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.special import logit, ndtr

from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.experiments.phenotypes.method.cells import Cells, some_rows
from hcs_torch.experiments.phenotypes.method.controls import Scored
from hcs_torch.experiments.phenotypes.method.model import ControlModel
from hcs_torch.experiments.phenotypes.method.null import BULK_Z, Measure
from hcs_torch.experiments.phenotypes.method.position import WELL_CELLS
from hcs_torch.ops.sort import MAD_TO_SD

PROBE_CELLS = 1000  # give a share of 5% to about a seventh of itself
FEWEST_WELLS = 4  # controls, or replicates, beyond the first of each plate or treatment
MAIN_SHARE = 0.25  # of the variance between control wells. Over more directions, the squares add up to about normal
STEPS = np.array([-6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6])  # SDs between wells, at which the control cells are scored
LEAST_LIFT = 0.3  # of the logit, by a shift of 2 SD; a direction that does less cannot make a hit
ASIDE_ERROR = 0.25  # of a distance from the axes, which were fitted to the controls and so lie closer to them
NOISIER_P = 0.01  # at which treated wells count as noisier than the controls
FEWEST_SINGLE = 24  # treated wells without replicates. Fewer were probably picked for their effects
MOST_SINGLE_LIFT = 1.5  # a typical well with 19% of its cells outside, for 5%, shows that most treatments act


class Direction(NamedTuple):
    """A main way in which control wells differ, such as brightness or crowding."""

    axis: np.ndarray  # (features,)
    shift: Measure  # of each well along it
    lift: np.ndarray  # (wells,) what that shift adds to the logit of penetrance


class ChanceShifts(NamedTuple):
    """What the test of hits must allow for."""

    directions: list[Direction]
    aside: Measure | None  # how far each well lies off those directions
    treated_lift: float  # what it adds to the logit that replicates differ more than controls do


@dataclass(frozen=True)
class _Probe:
    """Some control cells, to be moved and scored."""

    z: np.ndarray  # (cells, features)
    well: np.ndarray
    left_out_scores: np.ndarray
    model: ControlModel

    def logits(self, moves: np.ndarray) -> np.ndarray:
        """The logit of penetrance after each of ``moves`` (moves, cells or 1, features).

        The boundary was fitted to these cells and so favours them. That is taken off, as it fades by the kernel.
        """
        moved = np.concatenate([self.z[None], self.z + moves], dtype=np.float32)
        scores = self.model.boundary.score(torch.tensor(moved, device=self.model.scale.centre.device).flatten(0, 1))
        still, after = np.split(scores.view(len(moved), -1).cpu().numpy(), [1])
        favour = (still - self.left_out_scores) * np.exp(-(moves**2).mean(2))
        outside = np.count_nonzero(after - favour < self.model.cut, axis=1)
        return logit((outside + 0.5) / (len(self.z) + 1))


def chance_shifts(cells: Cells, scored: Scored, seed: int) -> ChanceShifts:
    """Find how the wells' means vary, and what that does to cells that are otherwise normal."""
    wells, means = cells.wells, scored.well_means.means[scored.model.features].astype(float)
    counts = cells.count(cells.rows()).clip(max=WELL_CELLS)
    is_control = (wells["role"] == CONTROL).to_numpy()
    controls = _residuals(means[is_control & (counts > 0)], wells["plate"])
    if len(controls) - wells["plate"][controls.index].nunique() < FEWEST_WELLS:
        return ChanceShifts([], None, 0.0)
    rows = some_rows(cells.rows(is_control), PROBE_CELLS, seed)
    z = cells.z(rows, scored.model.features, scored.scale).cpu().numpy()
    probe = _Probe(z, cells.well[rows], scored.scores[rows], scored.model)
    found = (_direction(axis, means.to_numpy(), controls.to_numpy(), counts, probe) for axis in _main_axes(controls))
    directions, treated = [*filter(None, found)], means[~is_control & (counts > 0)]
    if len(replicates := _residuals(treated, wells["treatment"])) >= max(2 * FEWEST_WELLS, len(treated) / 2):
        lift = _treated_lift(replicates, controls, counts, probe)
    else:
        lift = _lift_of_single_wells(treated, controls, counts, probe)
    has_aside = 0 < len(directions) < means.shape[1] and not lift  # noisier wells would all lie aside
    return ChanceShifts(directions, _aside(means.to_numpy(), directions, counts, probe) if has_aside else None, lift)


def _residuals(means: pd.DataFrame, group: pd.Series) -> pd.DataFrame:
    """How each well differs from the others of its ``group``, at the size of its own noise. Lone wells are dropped."""
    groups = means.groupby(group)
    size = groups[means.columns[0]].transform("size")
    return (means - groups.transform("mean")).mul(np.sqrt(size / (size - 1)), axis=0)[size > 1]


def _main_axes(controls: pd.DataFrame) -> np.ndarray:
    """The principal axes (axes, features) that hold a main share. A spoilt well counts as one twice the usual."""
    lengths = np.linalg.norm(controls, axis=1, keepdims=True)
    bounded = controls.to_numpy() * np.minimum(2 * np.median(lengths) / lengths.clip(1e-30), 1)
    _, sizes, axes = np.linalg.svd(bounded, full_matrices=False)
    return axes[sizes**2 > MAIN_SHARE * (sizes**2).sum()]


def _direction(
    axis: np.ndarray, means: np.ndarray, controls: np.ndarray, counts: np.ndarray, probe: _Probe
) -> Direction | None:
    """Each well's shift along ``axis`` and what that does; None if the controls' shifts do next to nothing."""
    of_controls, sampling = controls @ axis, (probe.z @ axis).var() / counts.clip(1)
    axis = axis * np.sign(of_controls[np.abs(of_controls).argmax()])  # a spoilt control is sought at the upper end
    shift, spread = means @ axis, MAD_TO_SD * np.median(np.abs(of_controls))
    steps = STEPS * np.sqrt(max(spread**2 - np.median(sampling[probe.well]), 0))
    if not steps.any():
        return None
    logits = probe.logits((steps[:, None] - shift[probe.well])[..., None] * axis)
    lifts = logits - logits[STEPS == 0]
    if lifts[np.abs(STEPS) == 2].max() < LEAST_LIFT:
        return None
    return Direction(axis, Measure(shift, sampling), np.interp(np.nan_to_num(shift), steps, lifts))


def _aside(means: np.ndarray, directions: list[Direction], counts: np.ndarray, probe: _Probe) -> Measure:
    """The logarithm of each well's distance from the ``directions``, against a control's with as many cells."""
    axes = np.stack([direction.axis for direction in directions])
    squares = ((means - means @ axes.T @ axes) ** 2).sum(1)
    sampling = (probe.z - probe.z @ axes.T @ axes).var(0).sum() / counts.clip(1)
    usual = max(np.median((squares - sampling)[probe.well]), 0) + sampling
    return Measure(np.log((squares + 1e-12) / (usual + 1e-12)) / 2, np.full(len(means), ASIDE_ERROR**2))


def _lift_of_single_wells(treated: pd.DataFrame, controls: pd.DataFrame, counts: np.ndarray, probe: _Probe) -> float:
    """:func:`_treated_lift` without replicates, where the bulk of the ``treated`` wells must show their noise."""
    if len(treated) < FEWEST_SINGLE:
        return 0.0
    size = np.log((treated**2).sum(axis=1) + 1e-12)
    beyond = size - size.median()
    lift = _treated_lift(treated[beyond <= BULK_Z * MAD_TO_SD * beyond.abs().median()], controls, counts, probe)
    return lift if lift < MOST_SINGLE_LIFT else 0.0


def _treated_lift(replicates: pd.DataFrame, controls: pd.DataFrame, counts: np.ndarray, probe: _Probe) -> float:
    """What the noise that treated wells have beyond the controls' adds to the logit; 0 if they have none."""
    of_cells = probe.z.var(0).sum()
    treated, usual = ((part**2).sum(axis=1) - of_cells / counts[part.index] for part in (replicates, controls))
    ranks = pd.concat([treated, usual]).rank()  # Wilcoxon's test
    z = (
        (ranks[treated.index].mean() - ranks[usual.index].mean())
        / ranks.std()
        / np.hypot(len(treated) ** -0.5, len(usual) ** -0.5)
    )
    excess = treated.median() - usual.median()
    if not (ndtr(-z) < NOISIER_P and excess > 0):
        return 0.0
    moves = replicates.to_numpy()[np.arange(len(probe.z)) % len(replicates)]
    moves *= np.sqrt(excess) / np.linalg.norm(moves, axis=1, keepdims=True).clip(1e-30)
    still, *moved = probe.logits(np.stack([0 * moves, moves, -moves]))
    return max(float(np.mean(moved) - still), 0.0)

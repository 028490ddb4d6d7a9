"""The three things that a treatment is tested for: unusual cells, lost cells, and cells that lack a value."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from hcs_torch.cellular.position import PlatePositions
from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.errors import some
from hcs_torch.experiments.phenotypes.method.null import Measure, Null, false_discovery_rates, fit_null
from hcs_torch.experiments.phenotypes.method.shifts import ChanceShifts
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.ledger import Ledger

FEWEST_CELLS = 10  # of a control well that can show how wells vary
PLAIN_P = 0.05  # what penetrance must reach by itself, however the wells' shifts are allowed for
LOST = 0.5  # a treatment with fewer than this share of the controls' cells has lost cells


def call_hits(
    wells: pd.DataFrame,
    treatments: pd.DataFrame,
    shifts: ChanceShifts,
    positions: PlatePositions | None,
    options: PhenotypesOptions,
) -> tuple[pd.DataFrame, Null | None]:
    """``treatments`` with `p`, `fdr` and `hit`, which are blank if there is no null; and that null."""
    cells, outside = wells["cells"].to_numpy(float), wells["outside"].to_numpy(float, na_value=np.nan)
    is_control = (wells["role"] == CONTROL).to_numpy()
    measure = _logits(outside, cells, cells >= np.where(is_control, FEWEST_CELLS, 1))
    measure = measure._replace(expected=shifts.treated_lift * ~is_control)
    suspect, pooled, noisier = ~wells["in_model"].to_numpy(), options.scale == "pooled", shifts.treated_lift > 0
    fit = partial(fit_null, wells=wells, positions=positions, suspect=suspect, pooled=pooled, noisier=noisier)
    if (null := fit(measure)) is None:
        return treatments, None
    enough = treatments["treatment"][(treatments["role"] != CONTROL) & (treatments["cells"] >= options.min_cells)]
    tested = wells["treatment"].where(wells["treatment"].isin(enough))
    if shifts.directions:
        plain = replace(null, failing=0).p_values(measure, tested)  # its faulty wells may only be shifted far
        beyond = _beyond_chance_shifts(measure, shifts, fit, tested)
        p = beyond.mask(plain > PLAIN_P, np.maximum(plain, beyond))
    else:
        p = null.p_values(measure, tested)
    p = treatments["treatment"].map(p).astype(float)
    fdr = false_discovery_rates(p)
    hit = (fdr < options.fdr) & (treatments["penetrance"] >= options.min_penetrance)
    return treatments.assign(p=p, fdr=fdr, hit=hit.astype("boolean").where(p.notna())), null


def _beyond_chance_shifts(
    measure: Measure, shifts: ChanceShifts, fit: Callable[[Measure], Null | None], tested: pd.Series
) -> pd.Series:
    """Bonferroni's p-value for any of three things that chance shifts of wells do not bring.

    Those are more unusual cells than a well's shift explains, a shift in another direction, and one that is too large.
    """
    explained = measure._replace(expected=measure.expected + sum(direction.lift for direction in shifts.directions))
    along = [direction.shift for direction in shifts.directions]
    p = [null.p_values(own, tested) for own in (explained, shifts.aside) if own and (null := fit(own))]
    p += [null.two_sided(shift, tested) for shift in along if (null := fit(shift))]
    return (len(p) * pd.concat(p, axis=1).min(axis=1)).clip(upper=1)


def _logits(count: np.ndarray, cells: np.ndarray, known: np.ndarray) -> Measure:
    """Empirical logits. Their sampling variance is that at the typical well's share."""
    usual = np.median(count[known] / cells[known]) if known.any() else 0.0
    sampling = 1 / (cells * usual + 0.5) + 1 / (cells * (1 - usual) + 0.5)
    return Measure(np.where(known, np.log((count + 0.5) / (cells - count + 0.5)), np.nan), sampling, (count, cells))


def call_cell_loss(
    wells: pd.DataFrame, treatments: pd.DataFrame, positions: PlatePositions | None, fdr: float, ledger: Ledger
) -> pd.DataFrame:
    """``treatments`` with their `cell_ratio` to the controls of their plates, and whether that is a `cell_loss`."""
    cells = wells["cells_read"].to_numpy(float)
    usual = wells.groupby("plate")["cells_read"].transform("median").to_numpy()
    measure = Measure(-np.log1p(cells), 1 / (usual + 1))
    is_control = (wells["role"] == CONTROL).to_numpy()
    null = (
        fit_null(measure, wells, positions, cells < LOST * usual, replicates_suffice=True) if is_control.any() else None
    )
    if null is None:
        ledger.note("Loss of cells was not tested: that needs controls, and either three of them or replicates.")
        return treatments.assign(cell_ratio=np.nan, cell_loss=False)
    _note_sparse_places(wells, np.expm1(-null.baseline), ledger)
    counts = pd.DataFrame({"found": cells, "expected": np.expm1(-null.baseline)}).dropna()
    sums = counts.groupby(wells["treatment"]).sum()
    of_controls = counts[is_control[counts.index]].sum()  # the baseline is a mean of logarithms, and so a little low
    ratio = sums["found"] / sums["expected"] * of_controls["expected"] / of_controls["found"]
    ratio = treatments["treatment"].map(ratio).astype(float)
    p = null.p_values(measure, wells["treatment"].mask(is_control))
    lost = treatments["treatment"].map(false_discovery_rates(p)).lt(fdr) & (ratio < LOST)
    return treatments.assign(cell_ratio=ratio, cell_loss=lost)


def _note_sparse_places(wells: pd.DataFrame, expected: np.ndarray, ledger: Ledger) -> None:
    """A line of wells with few cells may have been badly seeded, or may all be toxic."""
    usual = pd.Series(expected, wells.index).groupby(wells["plate"]).transform("median")
    if len(sparse := wells[(expected < LOST * usual) & (wells["role"] != CONTROL)]):
        ledger.note(
            f"Some parts of the plates have under half the usual cells ({some(sparse['plate'] + ' ' + sparse['well'])})"
            ". That was put down to position, not to the treatments there; position=false counts it as cell_loss."
        )


def uneven_gaps(wells: pd.DataFrame, lacking: np.ndarray, fdr: float) -> pd.Series | None:
    """Whether each treatment's share of cells ``lacking`` (wells,) a value differs from the controls', either way."""
    cells = wells["cells_read"].to_numpy(float)
    measure = Measure(np.arcsin(np.sqrt(lacking / np.where(cells > 0, cells, np.nan))), 1 / (4 * cells.clip(1)))
    null = fit_null(measure, wells, None, np.zeros(len(wells), bool))
    if null is None:
        return None
    return false_discovery_rates(null.two_sided(measure, wells["treatment"].mask(wells["role"] == CONTROL))) < fdr

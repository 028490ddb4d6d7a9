"""The three things that a treatment is tested for: unusual cells, lost cells, and cells that lack a value."""

import numpy as np
import pandas as pd

from hcs_torch.cellular.position import PlatePositions
from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.errors import some
from hcs_torch.experiments.phenotypes.method.null import Measure, Null, false_discovery_rates, fit_null
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.ledger import Ledger

FEWEST_CELLS = 10  # of a control well that can show how wells vary
LOST = 0.5  # a treatment with fewer than this share of the controls' cells has lost cells


def call_hits(
    wells: pd.DataFrame, treatments: pd.DataFrame, positions: PlatePositions | None, options: PhenotypesOptions
) -> tuple[pd.DataFrame, Null | None]:
    """``treatments`` with `p`, `fdr` and `hit`, which are blank if there is no null; and that null."""
    cells, outside = wells["cells"].to_numpy(float), wells["outside"].to_numpy(float, na_value=np.nan)
    is_control = (wells["role"] == CONTROL).to_numpy()
    measure = _logits(outside, cells, cells >= np.where(is_control, FEWEST_CELLS, 1))
    kept_by_qc = wells["in_model"].to_numpy()
    null = fit_null(measure, wells, positions, ~kept_by_qc, pooled=options.scale == "pooled")
    if null is None:
        return treatments, None
    tested = treatments["treatment"][(treatments["role"] != CONTROL) & (treatments["cells"] >= options.min_cells)]
    p = null.test(null.binomial_z(outside, cells), measure, wells["treatment"].where(wells["treatment"].isin(tested)))
    p = treatments["treatment"].map(p).astype(float)
    fdr = false_discovery_rates(p)
    hit = (fdr < options.fdr) & (treatments["penetrance"] >= options.min_penetrance)
    return treatments.assign(p=p, fdr=fdr, hit=hit.astype("boolean").where(p.notna())), null


def _logits(count: np.ndarray, cells: np.ndarray, known: np.ndarray) -> Measure:
    """Empirical logits. Their sampling variance is that at the typical well's share."""
    usual = np.median(count[known] / cells[known]) if known.any() else 0.0
    sampling = 1 / (cells * usual + 0.5) + 1 / (cells * (1 - usual) + 0.5)
    return Measure(np.where(known, np.log((count + 0.5) / (cells - count + 0.5)), np.nan), sampling)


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
    ratio = treatments["treatment"].map(sums["found"] / sums["expected"]).astype(float)
    p = null.test(null.z(measure), measure, wells["treatment"].mask(is_control))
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
    treated, z = wells["treatment"].mask(wells["role"] == CONTROL), null.z(measure)
    p = 2 * np.minimum(null.test(z, measure, treated), null.test(-z, measure, treated))
    return false_discovery_rates(p.clip(upper=1)) < fdr

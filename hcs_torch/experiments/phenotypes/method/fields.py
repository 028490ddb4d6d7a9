"""Fields in which far more cells are unusual than in the rest of their well: out of focus, or under a fibre."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, xlogy

from hcs_torch.errors import counted, some
from hcs_torch.experiments.phenotypes.method.cells import Cells
from hcs_torch.ops.sort import MAD_TO_SD

STRAY = "its field is unlike the rest of its well"
STRAY_Z = 4.0  # SDs between fields; chance passes it in 3 fields of 100,000
STRAY_FDR = 0.3  # once some are that clear. Losing a sound field costs little, and keeping a blurred one makes a hit
MANY_STRAY = 0.1  # of the fields: more are a patchy phenotype or a failing microscope, not accidents


def drop_stray_fields(cells: Cells, outside: np.ndarray) -> np.ndarray:
    """Leave out such fields, but never over half of a well's, and return their cells. ``outside`` is for all cells.

    A treatment reaches every field of its well, so a true hit loses little by that.
    """
    rows, names = cells.rows(), cells.about["field"].cat
    site, keys = pd.factorize(cells.well[rows].astype(np.int64) * len(names.categories) + names.codes.to_numpy()[rows])
    counts = {"cells": np.bincount(site), "outside": np.bincount(site, outside[rows])}
    fields = pd.DataFrame({"well": keys // len(names.categories), **counts})
    spare = fields.groupby("well")["cells"].transform("size") // 2
    if not spare.any():
        return rows[:0]
    limit = _limit(_excess(fields[spare > 0]).dropna().to_numpy())
    stray = np.zeros(len(fields), bool)
    for turn in range(spare.max()):
        left = fields[~stray & (spare > turn)]
        excess = _excess(left)
        worst = excess[excess > limit].groupby(left["well"]).idxmax()
        if worst.empty:
            break
        stray[worst] = True
    if stray.any():
        cells.leave_out(rows[stray[site]], STRAY)
        _check(cells, fields["well"].to_numpy()[stray], len(fields))
    return rows[stray[site]]


def _limit(excess: np.ndarray) -> float:
    """The ``excess`` from which a field is stray: Benjamini and Hochberg's, if any is so beyond doubt."""
    spread = max(MAD_TO_SD * float(np.median(np.abs(excess))), 1)
    falling = np.sort(excess)[::-1] / spread
    if falling[0] < STRAY_Z:
        return np.inf
    passing = ndtr(-falling) <= STRAY_FDR * np.arange(1, len(falling) + 1) / len(falling)
    return float(spread * falling[passing].min(initial=STRAY_Z)) - 1e-9


def _excess(fields: pd.DataFrame) -> pd.Series:
    """Each field's share of outside cells against the rest of its well, as the signed root of the G statistic."""

    def log_likelihood(counts: pd.DataFrame) -> pd.Series:
        share = counts["outside"] / counts["cells"]
        return xlogy(counts["outside"], share) + xlogy(counts["cells"] - counts["outside"], 1 - share)

    own = fields[["cells", "outside"]]
    well = own.groupby(fields["well"]).transform("sum")
    deviance = 2 * (log_likelihood(own) + log_likelihood(well - own) - log_likelihood(well))
    return np.sign(own["outside"] * well["cells"] - well["outside"] * own["cells"]) * np.sqrt(deviance.clip(lower=0))


def _check(cells: Cells, stray_wells: np.ndarray, fields: int) -> None:
    wells = cells.wells.iloc[np.unique(stray_wells)]
    cells.ledger.check(
        "Stray fields",
        "warn" if len(stray_wells) > MANY_STRAY * fields else "pass",
        f"{len(stray_wells):,} of {counted(fields, 'field')} had far more unusual cells than the rest of their wells, "
        f"as a blurred one does, and were left out (in {some(wells['plate'] + ' ' + wells['well'], 3)}). A few percent "
        "are usual. If the phenotype truly comes in patches, columns.field=none keeps them.",
    )

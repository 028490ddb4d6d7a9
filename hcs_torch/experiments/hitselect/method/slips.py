"""Counts that stand beside the wrong guides, as when a column with one row more or less was pasted in.

Some guides are common in every sample and others scarce. After a slip, a sample shows that pattern some rows off.
"""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from hcs_torch.errors import counted, some
from hcs_torch.ledger import Ledger

MOST_ROWS = 20  # by which a column may have slipped: the guides of a few genes
PROBED = 200  # rows at the table's end, where every slip shows
CLEARER = 0.4  # by which two samples must agree better some rows off, on a scale of -1 to 1: 5 standard errors


def without_slipped_counts(
    counts: np.ndarray, samples: list[str], control: int, guides: pd.Index, ledger: Ledger
) -> np.ndarray:
    """``counts`` (samples, guides), with NaN from where a sample no longer lines up with the sample ``control``."""
    if counts.shape[1] <= PROBED + 2 * MOST_ROWS:
        return counts
    starts = _slips(counts, control)
    if 1 < len(starts) == len(samples) - 1:  # all the others agree, so the control itself slipped
        starts = {control: min(starts.values())}
    if not starts:
        return counts
    counts = counts.copy()
    for sample, start in starts.items():
        counts[sample, start:] = np.nan
        places = (f"{guide} in {samples[sample]}" for guide in guides[start:])
        ledger.leave_out("count", "seems to be of another row", places)
    places = (f"{samples[sample]} from about {guides[start]} on" for sample, start in starts.items())
    total = counted(sum(len(guides) - start for start in starts.values()), "count")
    detail = (
        f"Counts stand some rows off those of the other samples: {some(places)}. Those {total} took no part. "
        "Join the samples again, by guide."
    )
    ledger.check("Row order", "fail", detail)
    return counts


def _slips(counts: np.ndarray, control: int) -> dict[int, int]:
    """The samples that slipped against the ``control``, each with the first row that did."""
    end = _rises(counts[:, -PROBED - 2 * MOST_ROWS - 1 :])
    agreement = end[:, MOST_ROWS:-MOST_ROWS] @ sliding_window_view(end[control], PROBED).T / PROBED
    in_place, best = agreement[:, MOST_ROWS], agreement.max(1)
    starts = {}
    for sample in np.flatnonzero(best > in_place.clip(min=0) + CLEARER).tolist():
        gains = _rises(counts[[sample, control]]).prod(0) - (best[sample] + in_place[sample]) / 2
        starts[sample] = min(int(gains.cumsum().argmax()) + 1, len(gains) - PROBED)
    return starts


def _rises(counts: np.ndarray) -> np.ndarray:
    """1 where the next row has more reads, and -1 where it has fewer. Genes' effects and outliers hardly sway that."""
    return np.nan_to_num(np.sign(np.diff(counts)))

"""PCR jackpots: a guide with many times the reads in one sample that it has in any other of the contrast.

Replicates are averaged as counts, so one jackpot would be the guide's whole effect.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hcs_torch.experiments.hitselect.method.contrasts import Contrast, opposites_by_side
from hcs_torch.experiments.hitselect.method.library import Library
from hcs_torch.ledger import Ledger
from hcs_torch.ops.sort import median, quantile

FEWEST_REPLICATES = 3  # of two, the lower one may as well have lost the guide
LEAST_LEAD = 2.0  # ln, over the next highest replicate. A smaller one no more than triples the mean of three
USUAL_SHARE, TIMES_USUAL = 0.9, 3.0  # a jackpot leads by so many times what this share of the guides stay below


def without_jackpots(
    counts: np.ndarray, samples: list[str], contrasts: Sequence[Contrast], library: Library, ledger: Ledger
) -> np.ndarray:
    """``counts`` (samples, guides), with NaN for the jackpots."""
    is_jackpot = np.zeros(counts.shape, bool)
    for side, opposites in opposites_by_side(contrasts).items():
        if len(side) >= FEWEST_REPLICATES:
            rows = [samples.index(name) for group in (side, *opposites) for name in group]
            sizes = [len(group) for group in (side, *opposites)]
            is_jackpot[rows[: len(side)]] |= _jackpots(torch.from_numpy(counts[rows]).float(), sizes).numpy()
    if not is_jackpot.any():
        return counts
    sample, guide = is_jackpot.nonzero()
    places = (f"{name} in {samples[row]}" for name, row in zip(library.guides[guide], sample, strict=True))
    ledger.leave_out("count", "far above all its replicates, as after a PCR jackpot", places)
    return np.where(is_jackpot, np.nan, counts)


def _jackpots(counts: Tensor, sizes: list[int]) -> Tensor:
    """The jackpots in the first group of ``counts`` (samples, guides), whose groups have these ``sizes``.

    The other groups are set against it. A count that is no higher than in most of those is what a bottleneck spared.
    After a strong selection, none is a jackpot.
    """
    rough = counts.log1p()
    depth = median(rough - rough.mean(0)).exp()[:, None]
    logs = (counts / depth + 1 / depth.min()).log_()
    own, *opposites = logs.split(sizes)
    highest_opposite = median(torch.stack([group.amax(0) for group in opposites], 1))
    highest = own.amax(0)
    is_highest = (own == highest) & ((own == highest).sum(0) == 1)
    lead = highest - own.masked_fill(is_highest, -torch.inf).amax(0)
    usual_lead = float(quantile(lead, USUAL_SHARE))
    stands_out = (lead > max(LEAST_LEAD, TIMES_USUAL * usual_lead)) & (highest > highest_opposite + LEAST_LEAD)
    return is_highest & stands_out & (usual_lead > 0)

"""Reads that leaked from one sample into another, by index hopping or a splash.

A leak of a few per cent shows only if it comes from a strong selection, whose best guides have a hundred times the
usual reads. It adds to each guide in proportion to its reads there. A weaker form of the same selection does not: it
multiplies each guide by a power of its fold change.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from hcs_torch.errors import counted, some
from hcs_torch.experiments.hitselect.method.contrasts import Contrast, opposites_by_side
from hcs_torch.experiments.hitselect.method.library import Library
from hcs_torch.ledger import Ledger
from hcs_torch.ops.sort import median

SELECTED = 10  # times its share of the reads in the control: a leak of 2% adds a fifth to such a guide
FEWEST, MOST = 8, 200  # of those guides: fewer cannot tell a leak from an effect, and more add little
LEAKS = np.geomspace(1e-4, 0.1, 40)  # the shares of a sample's reads that are tried
SURE = 9.0  # twice the log of the likelihood ratio of a leak to a weaker selection: 3 sd
SPOILT = 0.15  # of a guide's reads: a smaller leak is within the noise of replicates
USUAL_GUIDES = 2048  # that set the scale between two samples


class _Leak(NamedTuple):
    share: float  # of the sample's reads
    guides: np.ndarray  # whose counts it spoilt
    stand_ins: np.ndarray | float  # for those counts


def without_leaks(
    counts: np.ndarray, samples: list[str], contrasts: Sequence[Contrast], library: Library, ledger: Ledger
) -> np.ndarray:
    """``counts`` (samples, guides), with NaN for those that owe much to the treated samples of another contrast.

    The source's best hits would vanish with the counts of its own control. There, other contrasts' samples stand in.
    """
    if len(contrasts) < 2:
        return counts
    shares, spoilt = _Shares(counts, samples), {}
    sides = _Sides(contrasts, shares)
    for source in contrasts:
        share, before = shares.of([source.treated, source.control])
        fold = np.nan_to_num(share / before, nan=1)
        best = np.flatnonzero(fold > SELECTED)
        if len(best) < FEWEST:
            continue
        best = best[share[best].argsort()[-MOST:]]
        expected, selection = sides.expected(best, source.treated), np.log(fold[best] / np.median(fold))
        change = np.log(shares.of(sides.groups, best) / expected)
        # The strongest quarter of those guides must have risen, which few sides show: the fit is the slow part.
        for side in np.flatnonzero(_median(change[:, -len(best) // 4 :]) > SPOILT):
            leak = _leak(change[side], share[best] / expected[side], selection)
            for name in sides.groups[side] if leak else ():
                guides = np.flatnonzero(leak * share > SPOILT * shares.of([[name]])[0])
                stand_ins = np.nan
                if name in source.control:
                    reads = shares.totals[shares.number[name]]
                    stand_ins = (sides.expected(guides, source.treated)[side] * reads).round()
                spoilt[name, source.name] = _Leak(leak, guides, stand_ins)
    return _replaced(counts, shares.number, spoilt, library, ledger) if spoilt else counts


class _Shares:
    """Each guide's share of a sample's reads."""

    def __init__(self, counts: np.ndarray, samples: list[str]) -> None:
        self.counts, self.number = counts, {name: at for at, name in enumerate(samples)}
        self.totals = np.array([np.nansum(sample) for sample in counts])

    def of(self, groups: Sequence[Sequence[str]], guides: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The mean shares (groups, guides) in some groups of samples."""
        rows, sizes = [self.number[name] for group in groups for name in group], np.array([*map(len, groups)])
        shares = (self.counts[:, guides][rows] + 1) / self.totals[rows, None]
        return np.stack([part.sum(0) for part in np.split(shares, sizes.cumsum()[:-1])]) / sizes[:, None]


class _Sides:
    """The groups of control and of treated samples, each paired with every group that it is set against."""

    def __init__(self, contrasts: Sequence[Contrast], shares: _Shares) -> None:
        by_side = opposites_by_side(contrasts)
        self.shares, self.groups = shares, list(by_side)
        self.opposites = [group for groups in by_side.values() for group in groups]
        self.side = np.arange(len(by_side)).repeat([len(groups) for groups in by_side.values()])
        self.samples = [{*side, *group} for side, groups in by_side.items() for group in groups]
        usual = slice(None, None, max(shares.counts.shape[1] // USUAL_GUIDES, 1))
        self.scale = _median(shares.of(self.groups, usual)[self.side] / shares.of(self.opposites, usual))[:, None]

    def expected(self, guides: np.ndarray, source: list[str]) -> np.ndarray:
        """The shares (groups, guides) that each group's opposites suggest; NaN if all its pairs hold the ``source``."""
        suggested = self.scale * self.shares.of(self.opposites, guides)
        suggested[[not samples.isdisjoint(source) for samples in self.samples]] = np.nan
        return pd.DataFrame(suggested).groupby(self.side).median().to_numpy()


def _median(values: np.ndarray) -> np.ndarray:
    return median(torch.from_numpy(values)).numpy()


def _leak(change: np.ndarray, excess: np.ndarray, selection: np.ndarray) -> float:
    """The h of ``change`` = ln(1 + h ``excess``), if it surely fits better than a multiple of ``selection``; or 0."""
    known = np.isfinite(change)
    change, excess, selection = change[known], excess[known], selection[known]
    if len(change) < FEWEST:
        return 0
    # Absolute errors, as some of these guides may have effects of their own.
    as_leak = np.abs(change - np.log1p(LEAKS[:, None] * excess)).mean(1)
    as_effect = np.abs(change - np.median(change / selection) * selection).mean()
    best = int(as_leak.argmin())
    is_sure = as_effect > as_leak[best] * np.exp(SURE / (2 * len(change)))
    return float(LEAKS[best]) if is_sure and 0 < best < len(LEAKS) - 1 else 0


def _replaced(
    counts: np.ndarray,
    number: dict[str, int],
    spoilt: dict[tuple[str, str], _Leak],
    library: Library,
    ledger: Ledger,
) -> np.ndarray:
    counts = counts.copy()
    for (sample, _), leak in spoilt.items():
        counts[number[sample], leak.guides] = leak.stand_ins
        places = (f"{guide} in {sample}" for guide in library.guides[leak.guides])
        ledger.leave_out("count", "leaked in from another sample", places)
    leaks = some(f"{leak.share:.2%} of {sample} from {source}" for (sample, source), leak in spoilt.items())
    total = counted(sum(len(leak.guides) for leak in spoilt.values()), "count")
    detail = (
        f"Reads seem to have leaked between samples: {leaks}. None is usual with unique dual indexes. The {total} that "
        "this could have raised took no part."
    )
    ledger.check("Cross-contamination", "warn", detail)
    return counts

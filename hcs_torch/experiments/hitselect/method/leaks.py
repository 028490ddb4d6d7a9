"""Reads that leaked from one sample into another, by index hopping or a splash.

A leak of a few per cent shows only if it comes from a strong selection, whose best guides have a hundred times the
usual reads. It adds to each guide in proportion to its reads there. A weaker form of the same selection does not: it
multiplies each guide by a power of its fold change.
"""

from collections.abc import Sequence

import numpy as np

from hcs_torch.errors import counted, some
from hcs_torch.experiments.hitselect.method.contrasts import Contrast
from hcs_torch.experiments.hitselect.method.library import Library
from hcs_torch.ledger import Ledger

SELECTED = 10  # times its share of the reads in the control: a leak of 2% adds a fifth to such a guide
FEWEST, MOST = 8, 200  # of those guides: fewer cannot tell a leak from an effect, and more add little
LEAKS = np.geomspace(1e-4, 0.1, 40)  # the shares of a sample's reads that are tried
SURE = 9.0  # twice the log of the likelihood ratio of a leak to a weaker selection: 3 sd
SPOILT = 0.15  # of a guide's reads: a smaller leak is within the noise of replicates
USUAL_GUIDES = 2048  # that set the scale between two samples


def without_leaks(
    counts: np.ndarray, samples: list[str], contrasts: Sequence[Contrast], library: Library, ledger: Ledger
) -> np.ndarray:
    """``counts`` (samples, guides), with NaN for those that owe much to the treated samples of another contrast."""
    if len(contrasts) < 2:
        return counts
    number, spoilt = {name: at for at, name in enumerate(samples)}, {}
    totals = np.array([np.nansum(sample) for sample in counts])

    def share_in(names: Sequence[str], guides: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.mean([(counts[number[name], guides] + 1) / totals[number[name]] for name in names], axis=0)

    usual = slice(None, None, max(counts.shape[1] // USUAL_GUIDES, 1))
    sides = [(one.treated, one.control) for one in contrasts]
    sides += {tuple(one.control): (one.control, one.treated) for one in contrasts}.values()
    for source in contrasts:
        share = share_in(source.treated)
        fold = np.nan_to_num(share / share_in(source.control), nan=1)
        if (fold > SELECTED).sum() < FEWEST:
            continue
        best = np.flatnonzero(fold > SELECTED)
        best = best[share[best].argsort()[-MOST:]]
        selection = np.log(fold[best] / np.median(fold))
        for group, opposite in sides:
            if {*group, *opposite} & {*source.treated}:
                continue
            expected = share_in(opposite, best) * np.nanmedian(share_in(group, usual) / share_in(opposite, usual))
            if leak := _leak(np.log(share_in(group, best) / expected), share[best] / expected, selection):
                for name in group:
                    guides = np.flatnonzero(leak * share > SPOILT * share_in([name]))
                    spoilt[name, source.name] = leak, guides
    return _blanked(counts, number, spoilt, library, ledger) if spoilt else counts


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


def _blanked(
    counts: np.ndarray,
    number: dict[str, int],
    spoilt: dict[tuple[str, str], tuple[float, np.ndarray]],
    library: Library,
    ledger: Ledger,
) -> np.ndarray:
    counts = counts.copy()
    for (sample, _), (_, guides) in spoilt.items():
        counts[number[sample], guides] = np.nan
        places = (f"{guide} in {sample}" for guide in library.guides[guides])
        ledger.leave_out("count", "leaked in from another sample", places)
    leaks = some(f"{leak:.2%} of {sample} from {source}" for (sample, source), (leak, _) in spoilt.items())
    total = counted(sum(len(guides) for _, guides in spoilt.values()), "count")
    detail = (
        f"Reads seem to have leaked between samples: {leaks}. None is usual with unique dual indexes. The {total} that "
        "this could have raised took no part."
    )
    ledger.check("Cross-contamination", "warn", detail)
    return counts

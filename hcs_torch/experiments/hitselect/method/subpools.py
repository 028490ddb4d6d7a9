"""Finding sub-pools that nobody declared: long runs of guides that all moved by the same factor.

Hits do not look like that. They are few, or scattered, and their guides work unequally well.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch

from hcs_torch.errors import some
from hcs_torch.experiments.hitselect.method.library import Library
from hcs_torch.ledger import Ledger
from hcs_torch.ops.pooled.subpools import SHORTEST, steps
from hcs_torch.ops.sort import median, robust_sd

MOST_SAMPLES = 12  # those with the clearest steps are searched
LONG_SHARE, LONG = 0.12, (400, 4000)  # a run with this share of the guides, within these limits, is no set of hits
OTHER_DEPTH = 0.3  # ln. Nor is a shorter one whose depth already differs by so much in the control
SMALLEST_STEP = 0.12  # ln. A smaller one is no more than neutral genes differ by anyway
NOISIER, UNEVEN = 1.5, 0.15  # a sub-pool's variance is at most so many times the least, plus that share of its step
LEVEL_ERRORS = 5.0  # its two ends are level within so many standard errors, as those of a sorted table's part are not


@dataclass
class _Run:
    """Guides in a row. Arrays have a value a sample, of its log ratio to the control."""

    guides: np.ndarray
    depth: float  # the median log count in the control
    shift: np.ndarray
    variance: np.ndarray  # beyond that of counting
    level: bool


def with_found_pools(library: Library, counts: np.ndarray, control: int, ledger: Ledger) -> Library:
    """``library`` with the sub-pools that show in ``counts`` (samples, guides), in the order of its rows or its ids."""
    rows = np.flatnonzero(~library.control[library.gene])
    if library.pool.any() or len(rows) < 2 * SHORTEST:
        return library
    orders = [np.arange(len(library.guides))]
    if not library.guides.is_monotonic_increasing and not library.guides[:50].str.fullmatch("[ACGT;_]+").all():
        orders.append(library.guides.argsort())
    for order in orders:
        tested = order[~library.control[library.gene[order]]]
        pool = _pools(_runs(counts, control, tested), len(library.guides))
        if pool.max() > 0:
            starts = [library.guides[tested[pool[tested] == number][0]] for number in range(pool.max() + 1)]
            detail = (
                f"The library falls into {len(starts)} runs of guides that were sequenced to different depths, "
                f"starting at {some(starts)}. One depth is usual. Each was normalised by itself, as a sub-pool. If a "
                "whole run really responds, set subpools=declared."
            )
            ledger.check("Sub-pools", "warn", detail)
            return replace(library, pool=_controls_beside(pool, order))
    return library


def _runs(counts: np.ndarray, control: int, order: np.ndarray) -> list[_Run]:
    chosen = np.delete(np.arange(len(counts)), control)
    base = np.log1p(counts[control, order])
    if len(chosen) > MOST_SAMPLES:
        sparse = order[:: max(len(order) // 4096, 1)]
        walk = np.nan_to_num(np.log1p(counts[np.ix_(chosen, sparse)]) - np.log1p(counts[control, sparse]))
        walk = (walk - walk.mean(1, keepdims=True)).cumsum(1) / (walk.std(1, keepdims=True) + 1e-9)
        chosen = chosen[np.ptp(walk, axis=1).argsort()[-MOST_SAMPLES:]]
    logs = torch.from_numpy(np.log1p(counts[np.ix_(chosen, order)]))
    start = torch.from_numpy(base)
    cuts = steps(logs - start)
    return [_run(order[a:b], logs[:, a:b], start[a:b]) for a, b in pairwise([0, *cuts, len(order)])] if cuts else []


def _run(guides: np.ndarray, logs: torch.Tensor, base: torch.Tensor) -> _Run:
    ratios, third = logs - base, max(len(guides) // 3, 1)
    spread, depth = robust_sd(ratios), median(base)
    tilt = (median(ratios[:, :third]) - median(ratios[:, -third:])).abs()
    return _Run(
        guides=guides,
        depth=float(depth),
        shift=median(ratios).nan_to_num().numpy(),
        variance=(spread.square() - (-median(logs)).exp() - (-depth).exp()).nan_to_num().clamp(min=0).numpy(),
        level=not bool((tilt > LEVEL_ERRORS * spread * (3 / third) ** 0.5).any()),
    )


def _pools(runs: list[_Run], count: int) -> np.ndarray:
    """Each guide's sub-pool, or -1. A run that is no sub-pool itself belongs to the nearer of its neighbours."""
    pool = np.full(count, -1)
    anchors = _anchors(runs, np.clip(LONG_SHARE * count, *LONG))
    kinds: list[_Run] = []
    for at, run in enumerate(runs if anchors else ()):
        beside = [*[k for k in anchors if k <= at][-1:], *[k for k in anchors if k >= at][:1]]
        anchor = min((runs[k] for k in beside), key=lambda other, run=run: _distance(run, other))  # type: ignore[misc]
        same = [number for number, kind in enumerate(kinds) if np.abs(kind.shift - anchor.shift).max() < SMALLEST_STEP]
        pool[run.guides] = same[0] if same else len(kinds)
        kinds += [] if same else [anchor]
    return pool


def _anchors(runs: list[_Run], long: float) -> list[int]:
    """The runs that are surely sub-pools."""
    if not runs:
        return []
    largest = max(runs, key=lambda run: len(run.guides))
    sizeable = [
        at
        for at, run in enumerate(runs)
        if run.level and len(run.guides) >= (SHORTEST if abs(run.depth - largest.depth) > OTHER_DEPTH else long)
    ]
    if not sizeable:
        return []
    step = np.ptp([runs[at].shift for at in sizeable], axis=0)
    allowed = NOISIER * np.min([runs[at].variance for at in sizeable], axis=0) + (UNEVEN * step) ** 2 + 0.01
    return [at for at in sizeable if (runs[at].variance <= allowed).all()]


def _distance(run: _Run, other: _Run) -> float:
    return float(abs(run.depth - other.depth) + np.abs(run.shift - other.shift).mean())


def _controls_beside(pool: np.ndarray, order: np.ndarray) -> np.ndarray:
    """A control guide belongs to the sub-pool of the guide before it."""
    ordered = pool[order]
    last_known = np.maximum.accumulate(np.where(ordered >= 0, np.arange(len(order)), (ordered >= 0).argmax()))
    pool[order] = ordered[last_known]
    return pool

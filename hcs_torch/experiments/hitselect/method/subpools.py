"""Finding sub-pools that nobody declared: a large part of the library whose guides all moved by the same factor.

Hits do not look like that. They differ in size, and their guides work unequally well. A sub-pool's guides lie in a
row, by the table's order or by their ids, or else its genes form a cluster of their own.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from hcs_torch.errors import some
from hcs_torch.experiments.hitselect.method.library import Library
from hcs_torch.ledger import Ledger
from hcs_torch.ops.pooled.subpools import SHORTEST, second_cluster, steps
from hcs_torch.ops.segments import Segments
from hcs_torch.ops.sort import median, robust_sd

MOST_SAMPLES = 12  # those with the clearest steps are searched
LARGE_SHARE, LARGE = 0.12, (400, 4000)  # a part with this share of the guides, within these limits, is no set of hits
OTHER_DEPTH = 0.3  # ln. Nor is one of a third that size, if its depth already differs by so much in the control
SMALLEST_STEP = 0.12  # ln. A smaller one is no more than neutral genes differ by anyway
LETHAL = -1.75  # ln. A part that began as the rest did and fell so far is taken for lethal genes, with a warning
NOISIER, UNEVEN = 1.5, 0.15  # a sub-pool's variance is at most so many times the least, plus that share of its step
LEVEL_ERRORS = 5.0  # its two ends are level within so many standard errors, as those of a sorted table's part are not


@dataclass
class _Part:
    """Some of the guides. The arrays below the first have a value a sample, of its log ratio to the control."""

    guides: np.ndarray
    depth: float  # the median log count in the control
    shift: np.ndarray
    variance: np.ndarray  # beyond that of counting
    level: bool


def with_found_pools(library: Library, counts: np.ndarray, control: int, ledger: Ledger) -> Library:
    """``library`` with the sub-pools that show in ``counts`` (samples, guides), beside the sample ``control``."""
    tested = ~library.control[library.gene]
    if library.pool.any() or library.pairs is not None or tested.sum() < 2 * SHORTEST:
        return library
    base = torch.from_numpy(np.log1p(counts[control]))
    logs = torch.from_numpy(np.log1p(counts[_clearest_samples(counts, control)]))
    guesses = [pool for pool in _guesses(library, logs, base, tested) if pool.max() > 0]
    if not guesses:
        return library
    splits = [[_part(np.flatnonzero(tested & (pool == at)), logs, base) for at in np.unique(pool)] for pool in guesses]
    # Clusters also take in hits, so runs come first unless they leave far more unexplained.
    left = np.array([sum(len(part.guides) * part.variance.sum() for part in parts) for parts in splits])
    best = int((left <= NOISIER * left.min()).argmax())
    listed = some(f"{len(part.guides):,} guides from {library.guides[part.guides[0]]}" for part in splits[best])
    detail = f"The library falls into parts within which all guides moved alike: {listed}. One such part is usual. "
    if _may_be_lethal(splits[best]):
        detail += "The lower one was taken for lethal genes. If it is a sub-pool, name it in a column called subpool."
        ledger.check("Sub-pools", "warn", detail)
        return library
    detail += "Each was normalised by itself, as a sub-pool. If a whole part really responds, set subpools=declared."
    ledger.check("Sub-pools", "warn", detail)
    return replace(library, pool=guesses[best])


def _clearest_samples(counts: np.ndarray, control: int) -> np.ndarray:
    """The other samples, or those whose ratio to the ``control`` wanders most along the library."""
    others = np.delete(np.arange(len(counts)), control)
    if len(others) <= MOST_SAMPLES:
        return others
    sparse = counts[:, :: max(counts.shape[1] // 4096, 1)]
    ratios = np.nan_to_num(np.log1p(sparse[others]) - np.log1p(sparse[control]))
    walk = (ratios - ratios.mean(1, keepdims=True)).cumsum(1) / (ratios.std(1, keepdims=True) + 1e-9)
    return others[np.ptp(walk, axis=1).argsort()[-MOST_SAMPLES:]]


def _guesses(library: Library, logs: Tensor, base: Tensor, tested: np.ndarray) -> Iterator[np.ndarray]:
    """Each guide's sub-pool by the order of the rows, by that of the ids, and by the clusters of the genes."""
    large = float(np.clip(LARGE_SHARE * len(tested), *LARGE))
    orders = [np.arange(len(tested))]
    if not library.guides.is_monotonic_increasing and not library.guides[:50].str.fullmatch("[ACGT;_]+").all():
        orders.append(library.guides.argsort())
    for order in orders:
        guides = order[tested[order]]
        cuts = steps(logs[:, guides] - base[guides])
        runs = [_part(guides[start:stop], logs, base) for start, stop in pairwise([0, *cuts, len(guides)]) if cuts]
        yield _controls_beside(_pools(runs, large, len(order)), order)

    genes = Segments.of(torch.from_numpy(library.gene))
    second = second_cluster(genes.mean(base[None])[0], genes.mean(logs - base)).numpy()[library.gene]
    members = [np.flatnonzero(tested & (second == which)) for which in (False, True)]
    if min(map(len, members)) >= SHORTEST:
        clusters = [replace(_part(guides, logs, base), level=True) for guides in members]
        if len(_surely_pools(clusters, large)) == len(clusters):
            yield second.astype(np.int64)


def _part(guides: np.ndarray, logs: Tensor, base: Tensor) -> _Part:
    logs, base = logs[:, guides], base[guides]
    ratios, third = logs - base, max(len(guides) // 3, 1)
    spread, depth = robust_sd(ratios), median(base)
    tilt = (median(ratios[:, :third]) - median(ratios[:, -third:])).abs()
    return _Part(
        guides=guides,
        depth=float(depth),
        shift=median(ratios).nan_to_num().numpy(),
        variance=(spread.square() - (-median(logs)).exp() - (-depth).exp()).nan_to_num().clamp(min=0).numpy(),
        level=not bool((tilt > LEVEL_ERRORS * spread * (3 / third) ** 0.5).any()),
    )


def _pools(runs: list[_Part], large: float, count: int) -> np.ndarray:
    """Each guide's sub-pool, or -1. A run that is no sub-pool itself belongs to the nearer of its neighbours."""
    pool, sure = np.full(count, -1), _surely_pools(runs, large)
    kinds: list[_Part] = []
    for at, run in enumerate(runs if sure else ()):
        beside = [runs[k] for k in (*[k for k in sure if k <= at][-1:], *[k for k in sure if k >= at][:1])]
        distances = [abs(run.depth - other.depth) + np.abs(run.shift - other.shift).mean() for other in beside]
        nearer = beside[int(np.argmin(distances))]
        same = [number for number, kind in enumerate(kinds) if np.abs(kind.shift - nearer.shift).max() < SMALLEST_STEP]
        pool[run.guides] = same[0] if same else len(kinds)
        kinds += [] if same else [nearer]
    return pool


def _surely_pools(parts: list[_Part], large: float) -> list[int]:
    """The ``parts`` that are level, large enough, and no more spread out than the others."""
    usual_depth = max(parts, key=lambda part: len(part.guides)).depth if parts else 0
    sizeable = [
        at
        for at, part in enumerate(parts)
        if part.level and len(part.guides) >= (max(large / 3, SHORTEST) if _other_depth(part, usual_depth) else large)
    ]
    if not sizeable:
        return []
    step = np.ptp([parts[at].shift for at in sizeable], axis=0)
    allowed = NOISIER * np.min([parts[at].variance for at in sizeable], axis=0) + (UNEVEN * step) ** 2 + 0.01
    return [at for at in sizeable if (parts[at].variance <= allowed).all()]


def _other_depth(part: _Part, depth: float) -> bool:
    return abs(part.depth - depth) > OTHER_DEPTH


def _may_be_lethal(parts: list[_Part]) -> bool:
    lower, *_, upper = sorted(parts, key=lambda part: part.shift.mean())
    minority = len(lower.guides) < 1.2 * len(upper.guides)  # or about half
    return minority and (lower.shift - upper.shift).min() < LETHAL and not _other_depth(lower, upper.depth)


def _controls_beside(pool: np.ndarray, order: np.ndarray) -> np.ndarray:
    """A control guide belongs to the sub-pool of the guide before it."""
    ordered = pool[order]
    last_known = np.maximum.accumulate(np.where(ordered >= 0, np.arange(len(order)), (ordered >= 0).argmax()))
    pool[order] = ordered[last_known]
    return pool

"""Finding sub-pools that nobody declared: a part of the library whose guides all moved by the same factor.

A sub-pool's guides lie in a row, by the table's order or their ids, or they are half of each gene's, or else its
genes form a cluster. Hits may do so too, so a part must also show that it is a small library like the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import some
from hcs_torch.experiments.hitselect.method.library import Library
from hcs_torch.ledger import Ledger
from hcs_torch.ops.pooled.clusters import HIT_SDS, clusters_of
from hcs_torch.ops.pooled.subpools import (
    COUNTING_DOUBT,
    SHORTEST,
    Scatter,
    scatter_alike,
    scatter_of,
    steps,
)
from hcs_torch.ops.sort import median, robust_sd

MOST_SAMPLES = 12  # those with the clearest steps are searched
LARGE_SHARE, LARGE = 0.12, (400, 4000)  # a part is large with this share of the guides, within these limits
CLEAR_STEP = 0.3  # ln. A part that differs so much in the control has a depth of its own; a small one must move as far
SMALLEST_STEP = 0.12  # ln. A smaller one is no more than neutral genes differ by anyway
ESSENTIAL = 0.2  # of a part's guides: with so many against the ribosome and its like, as in a table by name, it is hits
NOISIER, UNEVEN = 1.5, 0.15  # a sub-pool's variance is at most so many times the least, plus that share of its step
LEVEL_ERRORS = 5.0  # its two ends are level within so many standard errors, as those of a sorted table's part are not
OWN_HITS = 2  # genes that stand out from a cluster, as some do in any library


class _Kind(Enum):
    """What a part is, beside the usual one."""

    POOL = auto()  # it has another depth in the control, or the same genes, or the same scatter
    DOUBTFUL = auto()  # it moved as one, but so might hits that are much alike
    HITS = auto()


@dataclass(eq=False)
class _Part:
    """Some of the guides. The last three arrays have a value a sample, of its log ratio to the control."""

    guides: np.ndarray
    depth: float  # the median log count in the control
    shift: np.ndarray
    variance: np.ndarray  # beyond that of counting
    counting: np.ndarray
    level: bool


class _Guess(NamedTuple):
    pool: np.ndarray  # of each guide
    doubtful: list[_Part]


def with_found_pools(library: Library, counts: np.ndarray, control: int, ledger: Ledger) -> Library:
    """``library`` with the sub-pools that show in ``counts`` (samples, guides), beside the sample ``control``."""
    tested = ~library.control[library.gene] & (counts > 0).any(0)
    if library.pool.any() or library.pairs is not None or tested.sum() < 2 * SHORTEST:
        return library
    search = _Search(
        gene=library.gene,
        essential=library.essential[library.gene],
        logs=torch.from_numpy(np.log1p(counts[_clearest_samples(counts, control)])),
        base=torch.from_numpy(np.log1p(counts[control])),
        large=float(np.clip(LARGE_SHARE * len(tested), *LARGE)),
    )
    guesses = [search.in_a_row(order, tested) for order in _orders(library)]
    guesses += [search.across_genes(tested), search.by_cluster(tested)]
    pools = [guess.pool for guess in guesses if guess.pool.max() > 0]
    if not pools:
        _tell_of_doubtful(next((guess.doubtful for guess in guesses if guess.doubtful), []), library, ledger)
        return library
    splits = [[search.part(np.flatnonzero(tested & (pool == at))) for at in np.unique(pool)] for pool in pools]
    # Clusters also take in hits, so runs come first unless they leave far more unexplained.
    left = np.array([sum(len(part.guides) * part.variance.sum() for part in parts) for parts in splits])
    best = int((left <= NOISIER * left.min()).argmax())
    detail = (
        f"The library falls into parts within which all guides moved alike: {_listed(splits[best], library)}. One such "
        "part is usual. Each was normalised by itself, as a sub-pool. If a whole part really responds, set "
        "subpools=declared."
    )
    ledger.check("Sub-pools", "warn", detail)
    return replace(library, pool=pools[best])


def _listed(parts: list[_Part], library: Library) -> str:
    return some(f"{len(part.guides):,} guides from {library.guides[part.guides[0]]}" for part in parts)


def _tell_of_doubtful(parts: list[_Part], library: Library, ledger: Ledger) -> None:
    detail = (
        f"A part of the library moved as one: {_listed(parts, library)}. Its genes were tested as any are. If it is a "
        "sub-pool, they are no hits: name it in a column called subpool."
    )
    if parts:
        ledger.check("Sub-pools", "warn", detail)


def _clearest_samples(counts: np.ndarray, control: int) -> np.ndarray:
    """The other samples, or those whose ratio to the ``control`` wanders most along the library."""
    others = np.delete(np.arange(len(counts)), control)
    if len(others) <= MOST_SAMPLES:
        return others
    sparse = counts[:, :: max(counts.shape[1] // 4096, 1)]
    ratios = np.nan_to_num(np.log1p(sparse[others]) - np.log1p(sparse[control]))
    walk = (ratios - ratios.mean(1, keepdims=True)).cumsum(1) / (ratios.std(1, keepdims=True) + 1e-9)
    return others[np.ptp(walk, axis=1).argsort()[-MOST_SAMPLES:]]


def _orders(library: Library) -> Iterator[np.ndarray]:
    """The guides by row, and by id."""
    yield np.arange(len(library.gene))
    if not library.guides.is_monotonic_increasing and not library.guides[:50].str.fullmatch("[ACGT;_]+").all():
        yield library.guides.argsort()


@dataclass
class _Search:
    """The log counts of some samples (samples, guides), and those of the control (guides,) as their base."""

    gene: np.ndarray
    essential: np.ndarray  # (guides,)
    logs: Tensor
    base: Tensor
    large: float  # guides

    def in_a_row(self, order: np.ndarray, tested: np.ndarray) -> _Guess:
        """The sub-pools that are runs of guides in this ``order``."""
        guides = order[tested[order]]
        cuts = steps(self.logs[:, guides] - self.base[guides])
        runs = [self.part(guides[start:stop]) for start, stop in pairwise([0, *cuts, len(guides)]) if cuts]
        kinds = self._kinds(runs, in_a_row=True)
        pool = np.full(len(order), -1)
        for run, number in zip(runs, _pools(runs, kinds), strict=True):
            pool[run.guides] = number
        return _Guess(_controls_beside(pool, order), _of_kind(_Kind.DOUBTFUL, runs, kinds))

    def across_genes(self, tested: np.ndarray) -> _Guess:
        """The sub-pools that hold the first half of each gene's guides, and the second, as in GeCKO."""
        place = pd.Series(self.gene).groupby(self.gene).cumcount().to_numpy()
        sizes = np.bincount(self.gene)[self.gene]
        usual = tested & (sizes == int(np.median(sizes)))
        later, ratios = 2 * place >= sizes, self.logs - self.base
        if min((usual & later).sum(), (usual & ~later).sum()) < self.large:
            return _Guess(np.zeros_like(self.gene), [])
        step = median(ratios[:, usual & later]) - median(ratios[:, usual & ~later])
        sure = step.abs() > (LEVEL_ERRORS * robust_sd(ratios[:, usual]) * (6 / usual.sum()) ** 0.5).clamp_(
            min=CLEAR_STEP
        )
        return _Guess(later.astype(np.int64) * bool(sure.any()), [])

    def by_cluster(self, tested: np.ndarray) -> _Guess:
        """The sub-pools that are clusters of genes."""
        gene, counted = torch.from_numpy(self.gene), torch.from_numpy(tested)
        cluster = clusters_of(self.base, self.logs - self.base, gene, counted, SHORTEST).numpy()
        members = [np.flatnonzero(tested & (cluster[self.gene] == at)) for at in range(cluster.max() + 1)]
        if len(members) < 2 or not all(map(len, members)):
            return _Guess(np.zeros_like(self.gene), [])
        parts = [replace(self.part(guides), level=True) for guides in members]
        kinds = self._kinds(parts, in_a_row=False)
        if kinds.count(_Kind.POOL) > 1:
            # The largest may then be two sub-pools that lie close, and so no fair standard for the others' scatter.
            sure = [max(parts, key=_size), *(part for part in self._even_parts(parts) if _size(part) >= self.large)]
            kinds = [_Kind.POOL if part in sure else kind for part, kind in zip(parts, kinds, strict=True)]
        return _Guess(_pools(parts, kinds)[cluster[self.gene]], _of_kind(_Kind.DOUBTFUL, parts, kinds))

    def part(self, guides: np.ndarray) -> _Part:
        """What these ``guides`` did."""
        logs, base = self.logs[:, guides], self.base[guides]
        ratios, third = logs - base, max(len(guides) // 3, 1)
        spread, depth = robust_sd(ratios), median(base)
        tilt = (median(ratios[:, :third]) - median(ratios[:, -third:])).abs()
        counting = ((-median(logs)).exp() + (-depth).exp()).nan_to_num()
        return _Part(
            guides=guides,
            depth=float(depth),
            shift=median(ratios).nan_to_num().numpy(),
            variance=(spread.square() - counting).nan_to_num().clamp(min=0).numpy(),
            counting=counting.numpy(),
            level=not bool((tilt > LEVEL_ERRORS * spread * (3 / third) ** 0.5).any()),
        )

    def _kinds(self, parts: list[_Part], in_a_row: bool) -> list[_Kind]:
        """A part that is short, tilted or far more spread out than the others is hits. The largest other is usual."""
        even = self._even_parts(parts)
        if not even:
            return [_Kind.HITS] * len(parts)
        usual = max(even, key=_size)
        return [self._kind(part, usual, in_a_row) if part in even else _Kind.HITS for part in parts]

    def _even_parts(self, parts: list[_Part]) -> list[_Part]:
        level = [part for part in parts if part.level and len(part.guides) >= SHORTEST]
        # A part with hardly a read seems to have no variance beyond counting, and must not set the standard.
        variances = [one.variance + COUNTING_DOUBT * one.counting for one in level if len(one.guides) >= self.large]
        if not variances:
            return []
        step = np.ptp([part.shift for part in level], axis=0)
        allowed = NOISIER * np.min(variances, axis=0) + (UNEVEN * step) ** 2 + 0.01
        return [part for part in level if (part.variance <= allowed).all()]

    def _kind(self, part: _Part, usual: _Part, in_a_row: bool) -> _Kind:
        step, large = part.shift - usual.shift, len(part.guides) >= self.large
        if abs(part.depth - usual.depth) > CLEAR_STEP and len(part.guides) >= self.large / 3:
            return _Kind.POOL
        if self.essential[part.guides].mean() > ESSENTIAL:
            return _Kind.HITS
        if np.abs(step).max() < (SMALLEST_STEP if large else CLEAR_STEP):
            return _Kind.POOL if large else _Kind.HITS
        if np.isin(self.gene[part.guides], self.gene[usual.guides]).mean() > 0.5:
            # No gene's effect parts its guides. Their first letters do, slightly, which shows if they are sorted.
            return _Kind.POOL if large and np.abs(step).max() > CLEAR_STEP else _Kind.HITS
        return self._kind_by_scatter(part, usual, in_a_row)

    def _kind_by_scatter(self, part: _Part, usual: _Part, in_a_row: bool) -> _Kind:
        """Hits differ in size and their guides work unequally well, so they scatter more than the rest, if little."""
        step, large = part.shift - usual.shift, len(part.guides) >= self.large
        of_part, of_usual = (self._scatter(one, step / np.linalg.norm(step)) for one in (part, usual))
        if not of_part.surely_beyond(of_usual):
            return _Kind.HITS
        if not scatter_alike(of_part, of_usual):
            return _Kind.DOUBTFUL if in_a_row and large else _Kind.HITS
        if not in_a_row:  # its own hits may have been put in either cluster, so only those beyond both are sure
            beyond = torch.cat([of_part.hits, of_usual.hits]) > of_part.centre + HIT_SDS * of_part.spread
            no_bulk = 2 * len(usual.guides) < len(self.gene)  # among hits and neutral genes, the latter are most
            return _Kind.POOL if large and (no_bulk or beyond.sum() >= OWN_HITS) else _Kind.DOUBTFUL
        return _Kind.POOL

    def _scatter(self, part: _Part, direction: np.ndarray) -> Scatter:
        gene = torch.from_numpy(pd.factorize(self.gene[part.guides])[0])
        return scatter_of(self.logs[:, part.guides], self.base[part.guides], torch.from_numpy(direction), gene)


def _size(part: _Part) -> int:
    return len(part.guides)


def _of_kind(wanted: _Kind, parts: list[_Part], kinds: list[_Kind]) -> list[_Part]:
    return [part for part, kind in zip(parts, kinds, strict=True) if kind is wanted]


def _pools(parts: list[_Part], kinds: list[_Kind]) -> np.ndarray:
    """Each part's sub-pool.

    A part that is not sure to be one belongs to the nearer of its neighbours, or to the largest if it moved alike.
    """
    pool, sure = np.zeros(len(parts), np.int64), [at for at, kind in enumerate(kinds) if kind is _Kind.POOL]
    pools = sorted((parts[at] for at in sure), key=_size)[-1:]
    for at, part in enumerate(parts if sure else ()):
        beside = [parts[k] for k in (*[k for k in sure if k <= at][-1:], *[k for k in sure if k >= at][:1])]
        beside += [one for one in pools[:1] if np.abs(one.shift - part.shift).max() < SMALLEST_STEP]
        distances = [abs(part.depth - other.depth) + np.abs(part.shift - other.shift).mean() for other in beside]
        nearer = beside[int(np.argmin(distances))]
        same = [number for number, one in enumerate(pools) if np.abs(one.shift - nearer.shift).max() < SMALLEST_STEP]
        pool[at] = same[0] if same else len(pools)
        pools += [] if same else [nearer]
    return pool


def _controls_beside(pool: np.ndarray, order: np.ndarray) -> np.ndarray:
    """A control guide belongs to the sub-pool of the guide before it."""
    ordered = pool[order]
    last_known = np.maximum.accumulate(np.where(ordered >= 0, np.arange(len(order)), (ordered >= 0).argmax()))
    pool[order] = ordered[last_known]
    return pool

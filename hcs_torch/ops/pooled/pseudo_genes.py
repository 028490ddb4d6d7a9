"""P-values from pseudo-genes: random sets of as many guides as the gene has, scored against the real genes."""

import math

import numpy as np
import torch
from torch import Tensor

from hcs_torch import progress
from hcs_torch.ops.blocks import budget, parallel_map, split
from hcs_torch.ops.pooled.pareto import Scorer
from hcs_torch.ops.pooled.random_effects import Guides, pool
from hcs_torch.ops.sort import sort, sort_with

SMALLEST_P = 1e-8  # a lone hit among 20,000 genes then has an FDR of 0.0002; further out, draws are too few
STRATA = (-3.5, 7.0)  # the range of Stouffer's z that the draws cover evenly: down to a chance of 1e-12
FULL_DRAWS_UP_TO = 64  # guides; larger groups, which are mostly controls, get fewer draws
FEWEST_DRAWS = 1024
WEIGHT_UNIT = 1 << 60  # weights are integers, so that their running sum is the same on every device
BYTES_PER_DRAWN_GUIDE = 32  # its place as float64 and int64, its effect, precision and flag, and one temporary
TIE = 1e-5  # of the number of genes: a pseudo-gene that is a copy of a gene ties with it, whatever the rounding


def p_values(
    scores: Tensor,
    sizes: Tensor,
    score: Scorer,
    guides: Guides,
    correlation: Tensor,
    *,
    active_only: bool = False,
    controls: Tensor | None = None,
    draws: int = 16_384,
    seed: int = 0,
) -> Tensor:
    """The chance that ``sizes`` guides, drawn with replacement from ``guides`` (rows, guides), reach ``scores``.

    ``scores`` and ``sizes`` are (rows, genes); a score of NaN has p = 1.

    Plain draws would need millions to see a chance of 1e-6. So guides
    are ranked by their z-score, a draw is a set of normal scores of those ranks, and the draws are stratified by
    the sum of the set (Stouffer's z), evenly far into its tail. Each then counts as much as its stratum's chance.

    The normal scores of a set correlate by the ``correlation`` (rows, 1) of a neutral gene's guides. With ``controls``
    (guides,), a drawn guide falls between two of them, or beyond them all, as often as one more control would: see
    :func:`_among_controls`. No p is then below what a permutation of the gene's guides and the controls could give.
    """
    device, present = scores.device, guides.precision > 0
    keys = (guides.effect * guides.precision.sqrt()).where(present, torch.inf)
    rising, order = sort_with(keys, torch.arange(keys.shape[1], dtype=torch.int32, device=device))
    counts = (present if controls is None else present & controls).sum(1, keepdim=True)
    gaps = None if controls is None else _gap_ends(rising, sort(keys[:, controls]))
    order = order.long()
    ranked = [part.gather(1, order) for part in (guides.effect.float(), guides.precision.float(), guides.active)]
    # A pseudo-gene also meets the gene itself, and would get half a point there.
    bars = (TIE * scores.isfinite().sum(1, keepdim=True) - 0.5 - scores).nan_to_num(torch.inf).float()
    places_of = _places_by_size(sizes)
    distinct = [size for size in reversed(places_of) if size]
    shapes = {size: (size, min(draws, max(draws * FULL_DRAWS_UP_TO // size, FEWEST_DRAWS))) for size in distinct}
    noise = np.random.default_rng(seed).standard_normal(max(map(math.prod, shapes.values()), default=0), np.float32)
    normal = torch.from_numpy(noise).to(device)

    def of_size(size: int) -> tuple[Tensor, Tensor, Tensor]:
        shape, (rows, genes) = shapes[size], places_of[size]
        edges = torch.linspace(*STRATA, shape[1] + 1, dtype=torch.float64, device=device)
        deviations, weights = normal[: math.prod(shape)].view(shape).double(), _stratum_weights(edges)
        deviations -= deviations.mean(0)
        means = (edges[1:] + edges[:-1]) / (2 * math.sqrt(size))
        draw = torch.arange(shape[1], dtype=torch.int32, device=device)
        deviations = deviations if controls is None else sort(deviations.T).T.contiguous()
        parts = []
        for block in split(len(rows), deviations.numel() * BYTES_PER_DRAWN_GUIDE, budget(device)):
            row = rows[block]
            alike = correlation[row, None].double()
            common = (1 + (size - 1) * alike).sqrt() * means
            if gaps is None:  # each guide by itself stays as likely as any other
                places = _shares(torch.addcmul(common, (1 - alike).sqrt(), deviations)).mul_(counts[row]).long()
            else:
                places = _among_controls(_shares(deviations + common), size, gaps[row], counts[row])
            drawn = Guides(*(part[row].gather(1, places).unflatten(1, shape) for part in ranked))
            falling, which = sort_with(score(pool(drawn, active_only), row).neg_().float(), draw)
            reached = torch.searchsorted(falling, bars[row][:, genes], right=True)
            # The first pseudo-gene that falls short counts too, as the 1 in (1 + hits) / (1 + draws) does.
            parts.append(weights.take(which.long()).cumsum(1).gather(1, reached.clamp_(max=shape[1] - 1)))
            advance(len(row) * deviations.numel())
        return rows, genes, torch.cat(parts).double() / WEIGHT_UNIT

    p = torch.ones_like(scores)
    with progress.task("Drawing pseudo-genes", len(p) * sum(map(math.prod, shapes.values()))) as advance:
        for size, (rows, genes, found) in zip(distinct, parallel_map(of_size, distinct, device), strict=True):
            at = (rows[:, None], genes)
            p[at] = found.where(sizes[at] == size, p[at])
    n, k = counts.double() + (controls is not None) * sizes, sizes.double()
    one_set = ((k + 1).lgamma() + (n - k + 1).lgamma() - (n + 1).lgamma()).exp()
    return torch.maximum(p, one_set.where(k <= n, 0)).clamp_(SMALLEST_P, 1)


def _places_by_size(sizes: Tensor) -> dict[int, tuple[Tensor, Tensor]]:
    """For each of the distinct ``sizes`` (rows, genes), rising, the rows and the genes that have it somewhere."""
    occurs = torch.bincount(sizes.flatten()) > 0
    distinct, number = occurs.nonzero()[:, 0].tolist(), (occurs.cumsum(0) - 1)[sizes]
    sides = []
    for along in (number.T, number):
        has = occurs.new_zeros((len(distinct), along.shape[1])).scatter_(0, along, True)
        sides.append(has.nonzero()[:, 1].split(has.sum(1).tolist()))
    return dict(zip(distinct, zip(*sides, strict=True), strict=True))


def _gap_ends(rising: Tensor, controls: Tensor) -> Tensor:
    """Where (rows, controls + 2) the gaps between the sorted ``controls`` start and end among all ``rising`` keys.

    The lowest gap is just the lowest control, since hits of the other direction lie below it.
    """
    count = rising.isfinite().sum(1, keepdim=True)
    places = (torch.searchsorted(rising, controls) + torch.searchsorted(rising, controls, right=True)) / 2
    return torch.cat([places[:, :1], places, count], 1).double().minimum(count - 0.5)


def _among_controls(shares: Tensor, size: int, ends: Tensor, controls: Tensor) -> Tensor:
    """Places among the ranked guides for the ``shares`` (rows, size x draws) of pseudo-genes, which rise with size.

    n ``controls`` (rows, 1) leave n + 1 gaps, and a neutral guide is as likely to fall in one as in another. Drawing
    the controls themselves would make any guide beyond them a miracle. The gaps' true widths are unknown, so a gene's
    guides also crowd into the same ones, as in Pólya's urn. Stretching the shares, and drawing a gene's guides
    together by as much, gives the urn's variance, and its tail to within a small factor on the safe side.
    """
    gaps = controls.double() + 1
    stretched = gaps * (1 + (size - 1) / (gaps + 1)).sqrt()
    nth = torch.linspace(0, 1, size, dtype=shares.dtype, device=shares.device)
    at = (shares * stretched).sub_(nth.repeat_interleave(shares.shape[1] // size) * (stretched - gaps))
    at = at.clamp_(min=0).minimum(gaps)
    gap = at.long().minimum(controls)
    return torch.lerp(ends.gather(1, gap), ends.gather(1, gap + 1), at.sub_(gap)).long()


def _shares(normal: Tensor) -> Tensor:
    """Normal scores (..., size, draws) as shares (..., size x draws) of the ranked guides, from 0 to below 1."""
    return normal.div_(math.sqrt(2)).erf_().add_(1).mul_(0.5 - 1e-13).flatten(-2)


def _stratum_weights(edges: Tensor) -> Tensor:
    """The chance of each stratum in units of 1 / WEIGHT_UNIT; the outer two reach to infinity."""
    beyond = torch.special.ndtr(-edges).mul_(WEIGHT_UNIT).long()
    beyond[:1].fill_(WEIGHT_UNIT)
    beyond[-1:].zero_()
    return beyond.diff().neg_()

"""GSEA's enrichment score, and the chance of one that random sets never reach, by importance sampling.

A set of k genes scores at least x if, at some cut t of the list, its genes above the cut hold a share
c = x + (misses above the cut) / (all misses) of its weight. That is linear in the genes: the sum of
y = weight (1[above the cut] - c) is 0 or more. Drawing genes with odds exp(a + b y), at the a and b of Chernoff's
bound, makes such sets usual. So sets are drawn from a mixture of these tilts, one for each cut, and each counts by
its chance as a random set over its chance in the mixture. Neighbouring ranks share a bin, and so their odds.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.sort import sort

BYTES_PER_MEMBER = 96  # of a set that is walked: its rank, its weight and the running sum's temporaries
ROUNDING = 1e-6  # scores that differ by less are the same: random sets are walked in float32
GROWING_CUTS = 11  # from the first gene on, each a multiple of the last, for scores with outliers; then ...
EVEN_CUTS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.88, 0.95, 1.0)  # ... these shares of the last cut that can give the score
LOWER_BINS = 10  # below that cut; and more, since a set loses least by genes that weigh nothing, with edges ...
AROUND_LIGHTEST = (-0.06, -0.025, -0.008, 0.008, 0.025, 0.06)  # ... these shares of the list from the lightest gene
STRAY_GENES = 0.3  # of a drawn set, on average, come from anywhere: no way to reach the score is then ruled out
NEWTON_STEPS = 14
DRAWN_GENES, FEWEST_DRAWS, MOST_DRAWS = 16_000, 100, 600  # for one set; small sets vary more, and cost less
FEWEST_REACHING = 4  # with fewer draws that reach the score, Chernoff's bound stands for the chance


class _Tilts(NamedTuple):
    """For each test, how genes are drawn at each cut."""

    edges: Tensor  # (tests, bins + 1): a bin holds the ranks above one edge, up to the next
    chances: Tensor  # (tests, cuts, bins) that a drawn gene lies in a bin
    log_bounds: Tensor  # (tests, cuts): of the chance that a random set reaches the score at that cut


def enrichment_scores(places: Tensor, weights: Tensor, length: Tensor | int) -> Tensor:
    """The furthest point from 0 of each set's running sum, in a list of ``length`` genes.

    ``places`` (..., size) are its genes' ranks, rising, with 0 for absent ones at the end; ``weights`` are theirs.

    >>> enrichment_scores(torch.tensor([[1, 4], [5, 6]]), torch.tensor([[3.0, 1.0], [1.0, 1.0]]), 6)
    tensor([ 0.7500, -1.0000])
    """
    absent = places == 0
    hits = torch.arange(1, places.shape[-1] + 1, dtype=weights.dtype, device=places.device)
    misses = length - places.shape[-1] + absent.sum(-1, keepdim=True)
    missed = places.to(weights.dtype).sub_(hits).clamp_(min=0).div_(misses).masked_fill_(absent, 1)
    running = weights.cumsum(-1)
    total = running[..., -1:].clone()
    after_hit = running.div_(total).sub_(missed)
    highest = after_hit.amax(-1)
    lowest = after_hit.addcdiv_(weights, total, value=-1).amin(-1)
    return highest.where(highest > -lowest, lowest)


def log_tails(weights: Tensor, ranking: Tensor, size: Tensor, score: Tensor, seed: int) -> Tensor:
    """ln of the chance that a random set of ``size`` genes has the positive ``score`` or more in its ``ranking``.

    Those three are (tests,); ``weights`` (rankings, 1 + length) are by rank, with 0 at rank 0.
    """
    tails, cumulative = torch.empty_like(score), weights.cumsum(1)
    bins = GROWING_CUTS + len(EVEN_CUTS) + LOWER_BINS + len(AROUND_LIGHTEST)
    lightest = weights[:, 1:].argmin(1) + 0.5

    def estimate(tests: Tensor, uniform: Tensor, block: slice) -> Tensor:
        at = tests[block]
        tilts = _tilts(cumulative, ranking[at], lightest[ranking[at]], size[at], score[at])
        return _sampled(tilts, uniform, weights, ranking[at], size[at], score[at])

    # Sizes within a factor of the root of two go together. Their draws depend on nothing else that is tested.
    batch = (2 * size.double().log2()).ceil().long()
    for number in batch.unique().tolist():
        tests, width = (batch == number).nonzero()[:, 0], int(2 ** (number / 2)) + 1
        draws = min(max(DRAWN_GENES // width, FEWEST_DRAWS), MOST_DRAWS)
        uniform = torch.from_numpy(np.random.default_rng([seed, number]).random((draws, width))).to(score.device)
        bytes_each = draws * (width + bins) * BYTES_PER_MEMBER
        work = partial(estimate, tests, uniform)
        tails[tests] = torch.cat(in_blocks(work, len(tests), bytes_each, score.device, "Sampling small p-values"))
    return tails


def _bin_edges(lightest: Tensor, size: Tensor, score: Tensor, length: int) -> Tensor:
    last_cut = ((1 - score) * (length - size) + size)[:, None]  # below it, the misses alone keep the sum too low
    powers = torch.arange(GROWING_CUTS, device=score.device).double() / GROWING_CUTS
    lower = torch.arange(1, LOWER_BINS + 1, device=score.device).double() / LOWER_BINS
    growing, even = (EVEN_CUTS[0] * last_cut) ** powers, last_cut * score.new_tensor(EVEN_CUTS)
    light = (lightest[:, None] + length * score.new_tensor(AROUND_LIGHTEST)).clamp_(max=length).maximum(last_cut)
    edges = torch.cat([torch.zeros_like(last_cut), growing, even, light, last_cut + (length - last_cut) * lower], 1)
    return sort(edges.round_())


def _tilts(cumulative: Tensor, ranking: Tensor, lightest: Tensor, size: Tensor, score: Tensor) -> _Tilts:
    length = cumulative.shape[1] - 1
    edges, size = _bin_edges(lightest, size, score, length), size.double()[:, None]
    genes, cuts = edges.diff(), edges[:, 1 : 1 + GROWING_CUTS + len(EVEN_CUTS)]
    weight = cumulative[ranking[:, None], edges.long()].diff() / genes.clamp(min=1)
    hits_above = torch.minimum(cuts, size * (score[:, None] + cuts / length).clamp(max=1))
    above = (edges[:, None, 1:] <= cuts[..., None]).double()
    for _ in range(2):  # the misses above a cut depend on the set: a guess gives a tilt, and that a better guess
        needed = (score[:, None] + (cuts - hits_above) / (length - size)).clamp_(max=1)
        excess = weight[:, None] * (above - needed[..., None])
        included, log_sets = _saddle_point(excess, genes[:, None], size, length)
        hits_above = (included * genes[:, None] * above).sum(2)
    log_all_sets = _log_falling(torch.full_like(size, length), size) - _log_falling(size, size)
    chances = included.clamp_(min=1e-200).mul_(genes[:, None])
    chances = (chances / chances.sum(2, keepdim=True)).lerp_(genes[:, None] / length, STRAY_GENES / size[..., None])
    return _Tilts(edges=edges, chances=chances, log_bounds=log_sets - log_all_sets)


def _saddle_point(excess: Tensor, genes: Tensor, size: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Minimise sum(genes ln(1 + exp(a + b excess))) - a size, over a and b >= 0, by damped Newton steps.

    The minimum (tests, cuts) bounds ln of the number of sets whose excess sums to 0 or more. It comes second, after
    each bin's chance there (tests, cuts, bins) that one of its genes is in the set.
    """

    def log_odds(a: Tensor, b: Tensor) -> Tensor:
        return torch.addcmul(a[..., None], b[..., None], excess)

    def objective(a: Tensor, b: Tensor) -> Tensor:
        return torch.nn.functional.softplus(log_odds(a, b)).mul_(genes).sum(2) - a * size

    b = torch.zeros_like(excess[..., 0])
    a, damping = b + (size / length).logit(), b + 1
    least = objective(a, b)
    for _ in range(NEWTON_STEPS):
        included = log_odds(a, b).sigmoid_()
        expected = included * genes
        variance = expected * (1 - included)
        slope_a, slope_b = expected.sum(2) - size, (expected * excess).sum(2)
        curvature_a = variance.sum(2)
        centre = (variance * excess).sum(2) / curvature_a
        step_b = (slope_b - centre * slope_a) / (variance * (excess - centre[..., None]).square_()).sum(2)
        new_b = (b - damping * step_b).clamp_(min=0)
        new_a = a - damping * slope_a / curvature_a - centre * (new_b - b)
        value = objective(new_a, new_b)
        better = value < least
        a, b, least = new_a.where(better, a), new_b.where(better, b), value.where(better, least)
        damping = (2 * damping).clamp_(max=1).where(better, damping / 4)
    return log_odds(a, b).sigmoid_(), least


def _sampled(tilts: _Tilts, uniform: Tensor, weights: Tensor, ranking: Tensor, size: Tensor, score: Tensor) -> Tensor:
    (draws, width), length, bins = uniform.shape, weights.shape[1] - 1, tilts.chances.shape[2]
    # Cuts get draws by the cube root of their bounds, which are rough.
    turns = ((torch.arange(draws, device=score.device).double() + 0.5) / draws).repeat(len(score), 1)
    cut = torch.searchsorted((tilts.log_bounds / 3).softmax(1).cumsum(1), turns)
    mixture = torch.zeros_like(tilts.log_bounds).scatter_add_(1, cut, torch.full_like(turns, 1 / draws))

    # Sorted uniform numbers, through the inverse of the distribution function, are sorted ranks.
    absent = (torch.arange(width, device=score.device) >= size[:, None])[:, None]
    quantile = sort(uniform.where(~absent, 2))
    chances = tilts.chances.gather(1, cut[..., None].expand(-1, -1, bins))
    reached = chances.cumsum(2)
    bin_of = torch.searchsorted(reached, quantile).clamp_(max=bins - 1)
    genes = tilts.edges.diff()[:, None].expand(-1, draws, -1)
    before_edge = (reached.gather(2, bin_of) - quantile).mul_((genes / chances).nan_to_num_(0).gather(2, bin_of))
    places = tilts.edges[:, None, 1:].expand(-1, draws, -1).gather(2, bin_of).sub_(before_edge.floor_())
    places = places.clamp_(1, length).long().masked_fill_(absent, 0)
    weight = weights.flatten()[places + (length + 1) * ranking[:, None, None]]
    reaching = enrichment_scores(places, weight, length) >= score[:, None] * (1 - ROUNDING)

    # A random set is drawn without replacement, so no bin can give more genes than it has.
    counts = torch.zeros_like(chances).scatter_add_(2, bin_of, (~absent).double().expand_as(quantile))
    reaching &= (counts <= genes).all(2)
    log_random = _log_falling(genes, torch.minimum(counts, genes)).sum(2)
    log_random -= _log_falling(torch.full_like(score, length), size.double())[:, None]
    log_by_cut = counts @ tilts.chances.clamp(min=1e-300).log_().transpose(1, 2) + mixture.log()[:, None]
    log_ratio = (log_random - log_by_cut.logsumexp(2)).masked_fill_(~reaching, -torch.inf)
    estimate = log_ratio.logsumexp(1) - np.log(draws)
    return estimate.where(reaching.sum(1) >= FEWEST_REACHING, tilts.log_bounds.amax(1))


def _log_falling(count: Tensor, taken: Tensor) -> Tensor:
    """ln of the ways to draw ``taken`` of ``count`` things in order."""
    return (count + 1).lgamma() - (count - taken + 1).lgamma()

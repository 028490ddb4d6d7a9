"""One robust z for every kind of score. Experiments are rows, and scores rise with sensitivity.

A median and a MAD describe the noise only while most genes do not respond, and in a focused panel half of them may.
So they are taken over the unaffected genes: the smallest group, around 0 or at the low end, that a gap of several of
its own standard deviations parts from the rest. Pure noise has no such gap, and all genes then count.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.sort import MAD_TO_SD, median, quantile, sort
from hcs_torch.ops.topics.profiles import correlation_distances

HIT_Z = 3.0
TAIL_Z = 2.0  # profiles are compared beyond this z, as genes that just miss being hits still tell drugs apart
FALSE_ALARMS = 0.01  # the level of every test: the chance that noise passes for a hit, a neighbour or a drug's effect
# The shares of the genes that are tried as the unaffected group. Above these, the plain median and MAD will do.
GROUP_SHARES = tuple(fortieths / 40 for fortieths in range(8, 33))
GAP_SDS = 4.0  # from a group's centre to the next gene
SMALL_GROUP = 16  # genes, at which the gap must be twice as wide, as the sd of so few may be small by chance
GROWTH_STEPS = 6  # of a group without a gap; noise alone is all taken in after three
PEERS = 3  # experiments whose scores say which of another's genes are unaffected
ONE_SD_ABOVE = 0.8413  # the normal quantile


class Noise(NamedTuple):
    """Where the unaffected genes lie, and how widely. Each is (experiments, 1)."""

    centre: Tensor
    sd: Tensor

    def z(self, scores: Tensor) -> Tensor:
        """The robust z of ``scores``; NaN in an experiment without spread."""
        return (scores - self.centre).div_(self.sd.where(self.sd > 0, torch.nan))


def noise_of(scores: Tensor, signed: bool, graded: bool = True) -> Noise:
    """The median and the robust sd of each experiment's unaffected genes.

    Among ``signed`` scores, a group around 0 goes before one at the low end, which may be the resistant genes. Among
    others, ``graded`` also allows for responses of all sizes, which leave no gap.

    >>> noise_of(torch.cat([torch.arange(41.0), torch.arange(500.0, 560)])[None], signed=False).centre
    tensor([[20.]])
    """
    group = at_low_end(scores)
    if signed:
        around_zero = scores.abs() <= _gap(scores.abs(), from_zero=True)
        group = around_zero.where(around_zero.any(1, keepdim=True), group)
    elif graded:
        group = group.where(group.any(1, keepdim=True), scores <= _grown(scores))
    unaffected = restricted_to(scores, group)
    centre = median(unaffected)[:, None]
    deviations = unaffected - centre
    sd = MAD_TO_SD * median(deviations.abs())[:, None]
    if not signed:
        # Such noise is skewed, or clipped at a floor that narrows the MAD. Hits must stand clear of its upper side.
        sd = sd.maximum(quantile(deviations, ONE_SD_ABOVE)[:, None])
    return Noise(centre, sd)


def noise_by_peers(scores: Tensor, signed: bool) -> Noise:
    """One noise (1, 1) for all experiments, from the tenth of each one's genes that its most alike others score lowest.

    An experiment's own scores do not choose these genes, so their spread is not narrowed by the choice.
    """
    filled = scores.where(scores.isfinite(), median(scores)[:, None])
    peers = correlation_distances(filled.float()).fill_diagonal_(2).topk(PEERS, largest=False).indices
    expected = filled[peers].sum(1)
    return noise_of(scores[expected <= quantile(expected, 0.1)[:, None]][None], signed)


def at_low_end(scores: Tensor) -> Tensor:
    """Where ``scores`` belong to a group at the low end; nowhere in an experiment without one."""
    return scores <= _gap(scores, from_zero=False)


def restricted_to(scores: Tensor, group: Tensor) -> Tensor:
    """``scores`` with NaN outside the ``group``, in the experiments that have one."""
    return scores.where(group | ~group.any(1, keepdim=True), torch.nan)


def beyond_chance(z: Tensor) -> Tensor:
    """Whether each experiment (experiments, 1) has a higher z, or more of them above 3, than noise would give it."""
    genes = (~z.isnan()).sum(1, keepdim=True).to(z.dtype)
    by_chance = genes * torch.special.ndtr(z.new_full((), -HIT_Z))
    many = (z > HIT_Z).sum(1, keepdim=True) > 2 * by_chance + 3 * by_chance.sqrt() + 1
    return many | (z > -torch.special.ndtri(FALSE_ALARMS / genes)).any(1, keepdim=True)


def _grown(values: Tensor) -> Tensor:
    """The cut-off (experiments, 1) at which the lowest ``values`` stop taking in all within 3 of their own sd.

    It serves where responses of all sizes leave no gap, yet are so many that they widen the upper side of the noise.
    """
    ordered = sort(values).nan_to_num_(torch.inf)
    genes, at_floor = (~values.isnan()).sum(1, keepdim=True), (values == ordered[:, :1]).sum(1, keepdim=True)
    size = (genes * GROUP_SHARES[0]).long().clamp_(min=2 * SMALL_GROUP).maximum(2 * at_floor).minimum(genes)
    for _ in range(GROWTH_STEPS):
        low, middle, high = ordered.gather(1, size * torch.arange(1, 4, device=values.device) // 4).split(1, dim=1)
        sd = MAD_TO_SD * torch.maximum(high - middle, middle - low)
        cutoff = (middle + HIT_Z * sd).where(sd > 0, torch.inf)
        size = torch.searchsorted(ordered, cutoff, right=True).clamp_(min=size, max=genes)
    return cutoff


def _gap(values: Tensor, from_zero: bool) -> Tensor:
    """The cut-off (experiments, 1) above the smallest separate group of low ``values``; NaN where there is none."""
    ordered = sort(values)
    genes = (~values.isnan()).sum(1, keepdim=True)
    sizes = genes * torch.tensor(GROUP_SHARES, dtype=torch.float64, device=values.device)

    def within_group(share: float) -> Tensor:
        return ordered.gather(1, (share * sizes).long().clamp_(max=values.shape[1] - 1))

    middle, upper = within_group(0.5), within_group(ONE_SD_ABOVE)
    if from_zero:
        centre, sd = torch.zeros_like(middle), MAD_TO_SD * middle
    else:
        centre, sd = middle, torch.maximum(upper - middle, middle - within_group(1 - ONE_SD_ABOVE))
    cutoff = centre + GAP_SDS * sd * (1 + (SMALL_GROUP / sizes) ** 2).to(values.dtype)
    # Scores that were clipped lie at the floor, and say nothing of the spread; as much noise lies above them.
    at_floor = (values == ordered[:, :1]).sum(1, keepdim=True)
    separate = (within_group(1) > cutoff) & (sd > 0) & (sizes >= 1.5 * at_floor)
    return cutoff.gather(1, separate.byte().argmax(1, keepdim=True)).where(separate.any(1, keepdim=True), torch.nan)

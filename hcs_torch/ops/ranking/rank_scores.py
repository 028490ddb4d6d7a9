"""The classic one-column gene scores: second-best hairpin, RIGER's weighted sum and RSA."""

from collections.abc import Mapping
from functools import cached_property

import torch
from torch import Tensor

from hcs_torch.ops.ranking.factorials import LogFactorials
from hcs_torch.ops.ranking.ranks import rank_groups, tie_sizes
from hcs_torch.ops.segments import Segments


class GroupRanks:
    """The ranks of each group's members in ``values`` (columns, members), largest value first.

    Every score has shape (columns, groups) and is smaller for a stronger hit. :meth:`mirror` turns to the low end.

    >>> ranks = GroupRanks(torch.tensor([[9.0, 7.0, 8.0, 1.0]]), Segments.of(torch.tensor([0, 0, 1, 1])))
    >>> ranks.second_best(), ranks.mirror().second_best()
    (tensor([[3., 4.]]), tensor([[4., 3.]]))
    """

    def __init__(self, values: Tensor, segments: Segments) -> None:
        ranked, hits = rank_groups(values, segments)
        self.segments, self.lengths = segments, ranked.lengths[:, None].int()
        ties = tie_sizes(ranked, hits)
        # (size, columns, groups) a slab: doubled ranks, and the number of values that share each.
        self.ranks = [slab.permute(2, 0, 1).contiguous() for slab in segments.slabs(hits)]
        self.ties = [slab.permute(2, 0, 1).contiguous() for slab in segments.slabs(ties)]

    @cached_property
    def factorials(self) -> LogFactorials:
        """For RSA."""
        return LogFactorials(len(self.segments.order), self.lengths.device)

    def mirror(self) -> "GroupRanks":
        """Rank from the other end, in place and without sorting again."""
        for slab, ranks in enumerate(self.ranks):
            present = ranks.sign()
            hit = torch.arange(len(ranks), device=ranks.device)[:, None, None]
            source = (present.sum(0) - 1 - hit).clamp_(min=0)
            self.ranks[slab] = (2 * self.lengths + 2 - ranks.gather(0, source)).mul_(present)
            self.ties[slab] = self.ties[slab].gather(0, source)
        return self

    def second_best(self) -> Tensor:
        """The rank of the second-best member; NaN for fewer than two."""
        return self._nth(1)

    def weighted_sum(self) -> Tensor:
        """A quarter of the best rank and three quarters of the second best; NaN for fewer than two."""
        return 0.25 * self._nth(0) + 0.75 * self._nth(1)

    def rsa(
        self, fewest: Tensor | None = None, most: Tensor | None = None, known: Mapping[int, Tensor] | None = None
    ) -> Tensor:
        """Redundant siRNA activity (König et al. 2007): ln min_j P(X >= j), which is not a calibrated p-value.

        X is hypergeometric: k draws from L values, of which those as good as the j-th member are successes.
        ``fewest`` and ``most`` (columns, groups) bound j, as cellHTS2's two score bounds do. Without bounds or missing
        values, the tails are looked up in ``known``, which is from :func:`rsa_tables`.
        """
        if not known or fewest is not None or most is not None or self.lengths.min() < len(self.segments.order):
            known = {}
        by_place = self.segments.place.argsort().split([groups for groups, _ in self.segments.shapes])
        parts = []
        for ranks, ties, groups in zip(self.ranks, self.ties, by_place, strict=True):
            successes = (ranks + ties - 1).clamp_(min=0).bitwise_right_shift_(1)
            if len(ranks) in known:
                parts.append(known[len(ranks)].gather(1, successes.flatten(1).long()).view(ranks.shape).amin(0))
                continue
            count = ranks.sign().sum(0, dtype=torch.int32)
            hit = torch.arange(1, len(ranks) + 1, dtype=torch.int32, device=ranks.device)[:, None, None]
            tails = _log_tail(hit, torch.minimum(successes, self.lengths), count, self.lengths, self.factorials)
            skipped = hit > (count if most is None else torch.minimum(count, most[:, groups]))
            if fewest is not None:
                skipped |= hit < fewest[:, groups]
            parts.append(tails.masked_fill_(skipped, 0).amin(0).masked_fill_(count == 0, torch.nan))
        return self.segments.join(parts)

    def _nth(self, hit: int) -> Tensor:
        doubled = self.segments.join([ranks[hit] if hit < len(ranks) else ranks[0] * 0 for ranks in self.ranks])
        return (doubled / 2).masked_fill_(doubled == 0, torch.nan)


def rsa_tables(segments: Segments, columns: int) -> dict[int, Tensor]:
    """RSA's tails (size, members + 1) by hit and successes, for each size of group that ``columns`` ask more of."""
    members, device = len(segments.order), segments.order.device
    successes = torch.arange(members + 1, dtype=torch.int32, device=device)[None, None]
    length, factorials = torch.full_like(successes[0, :, :1], members), LogFactorials(members, device)
    tables = {}
    for size in (size for groups, size in segments.shapes if groups * columns > members):
        hit = torch.arange(1, size + 1, dtype=torch.int32, device=device)[:, None, None]
        draws = torch.full_like(successes[0], size)
        tables[size] = _log_tail(hit, successes.maximum(hit), draws, length, factorials)[:, 0]
    return tables


def _log_tail(hit: Tensor, successes: Tensor, draws: Tensor, length: Tensor, factorials: LogFactorials) -> Tensor:
    """ln P(X >= hit), as the first term times the sum of each later term's ratio to it."""
    failures, misses = length - successes, (draws - hit).clamp_(min=0)
    # What does not depend on the successes is worked out once for each number of draws, and looked up.
    sizes = torch.arange(len(hit) + 1, device=hit.device)
    fixed = factorials.choose(sizes, hit) - factorials.falling(length, sizes)
    first = factorials.falling(successes, hit).add_(factorials.falling(failures, misses))
    first += fixed.gather(2, draws.long().expand_as(first))
    good, k, spare = successes.double(), draws.double(), (failures - draws).double()
    series = torch.ones_like(first)
    for term in range(len(hit) - 1, 0, -1):  # Horner's rule, from the last term back to each hit's own
        ratio = (good[:term] - term).clamp_(min=0).mul_((k - term).clamp_(min=0) / (term + 1))
        series[:term].mul_(ratio.div_((spare[:term] + (term + 1)).clamp_(min=1))).add_(1)
    certain = failures < misses  # too few failures to draw fewer successes
    return first.add_(series.log_()).clamp_(max=0).masked_fill_(certain, 0)

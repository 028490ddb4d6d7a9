"""Comparing profiles, which are rows: with each other, and with what a topic model predicts of them."""

import torch
from torch import Tensor

from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.segments import Segments
from hcs_torch.ops.sort import sort

# A topic spreads over all that its drugs can hit, so one experiment's hits are often several times heavier than
# predicted. Only beyond this factor has the model failed to single a gene out.
SURPRISE = 10


def correlation_distances(profiles: Tensor) -> Tensor:
    """1 - Pearson's r between the rows of ``profiles``. A constant row is at 1 from all others."""
    unit = torch.nn.functional.normalize(profiles - profiles.mean(1, keepdim=True))
    return (unit @ unit.T).neg_().add_(1).clamp_(min=0).fill_diagonal_(0)


def chance_correlation(genes: int) -> float:
    """Four sd of Pearson's r between profiles of noise, which one pair in 30,000 passes."""
    return 4 / genes**0.5


def agreement(profiles: Tensor, groups: Segments) -> Tensor:
    """The similarity that each row reaches with half or more of the others in its group, of two rows or more.

    The odd one out of three therefore stands alone, while two that differ are both at fault.

    >>> agreement(torch.tensor([[4.0, 0.0], [0.0, 1.0], [2.0, 0.0]]), Segments.of(torch.tensor([0, 0, 0])))
    tensor([1., 0., 1.])
    """
    root = profiles[groups.order]
    root = root.div_(root.sum(1, keepdim=True)).sqrt_()
    # The last of a row's sorted similarities is the one with itself.
    slabs = (slab.permute(1, 2, 0) for slab in groups.slabs(root.T))
    reached = [sort(slab @ slab.mT)[..., (slab.shape[1] - 1) // 2].flatten() for slab in slabs]
    return torch.cat(reached)[groups.order.argsort()].clamp_(max=1)


def explained(counts: Tensor, shares: Tensor, beta: Tensor, totals: Tensor) -> Tensor:
    """The share of each profile's ``totals`` (experiments, 1) that its topics account for.

    A gene's count is accounted for up to :data:`SURPRISE` times the prediction, ``totals * shares @ beta'``.
    """

    def work(block: slice) -> Tensor:
        allowed = (shares[block] * (SURPRISE * totals[block])) @ beta.T
        return allowed.clamp_(max=counts[block]).sum(1)

    parts = in_blocks(work, len(counts) or 1, counts.shape[1] * counts.element_size(), counts.device, "Judging the fit")
    return (torch.cat(parts) / totals[:, 0]).clamp_(max=1)

"""The Kolmogorov-Smirnov running sum, evaluated at the hits alone, where its peaks lie."""

from typing import Literal

import torch
from torch import Tensor

from hcs_torch.kernels import fused

Weights = Literal["rank", "unit", "score"]

SHORT = 32  # up to this many hits, a product with a triangle of ones is quicker than torch's cumsum


@fused("running_sum")
def peaks(ranks: Tensor, lengths: Tensor, weights: Weights, scores: Tensor | None) -> tuple[Tensor, Tensor]:
    """The highest point of each group's running sum, walked from the top and from the bottom of the list.

    For k hits with ranks h and weights w in a list of L values (Rameseder et al. 2015, eq. 1-3)::

        up = max_j (w_1 + ... + w_j) / (w_1 + ... + w_k) - max(h_j - j, 0) / (L - k)

    and ``down`` is the same on L + 1 - h. With rank or unit weights each peak is one division of two exact
    integers, so peaks that are equal on paper are equal here. They are NaN where k = 0 or k = L.

    ``ranks`` (columns, groups, size) are doubled and rising, with 0 for missing hits at the end.
    ``lengths`` (columns,) is L. ``scores``, positive and shaped as ``ranks``, are the weights of "score".

    >>> up, down = peaks(torch.tensor([[[2, 6, 16]]]), torch.tensor([10]), "unit", None)
    >>> (21 * up).round().item(), (21 * down).round().item()
    (11.0, 1.0)
    """
    rank = _hits_first(ranks)
    size = len(rank)
    length = lengths.double()[:, None]
    hit = torch.arange(2, 2 * size + 1, 2, dtype=rank.dtype, device=rank.device)[:, None, None]
    mirrored = 2 * length + 2 - rank
    if weights == "rank":
        top, bottom = rank, mirrored
    else:
        top = bottom = torch.ones_like(hit) if scores is None else _hits_first(scores)
    above = rank - hit
    if bool(rank[-1].amin() > 0):
        misses = 2 * (length - size)
        below = mirrored - hit.flip(0)
    else:
        present = rank.clamp(max=1)
        count = present.sum(0)
        misses = 2 * (length - count)
        top, bottom = top * present, bottom * present
        # A missing hit weighs nothing and comes after every miss, so it is never the peak.
        above.addcmul_(1 - present, 2 * (length + size))
        below = (mirrored + hit).sub_(2 * count + 2)
    return _peak(top, above, misses, from_last=False), _peak(bottom, below, misses, from_last=True)


def _hits_first(slab: Tensor) -> Tensor:
    return slab.permute(2, 0, 1).to(torch.float64, memory_format=torch.contiguous_format)


def _peak(weight: Tensor, passed: Tensor, misses: Tensor, from_last: bool) -> Tensor:
    size = len(weight)
    if size <= SHORT:
        ones = weight.new_ones((size, size))
        running = ((ones.triu_() if from_last else ones.tril_()) @ weight.flatten(1)).view_as(weight)
    else:
        running = weight.flip(0).cumsum(0).flip(0) if from_last else weight.cumsum(0)
    total = running[0 if from_last else -1]
    height = passed.clamp_(min=0).mul_(total).addcmul_(running, misses, value=-1).amin(0)
    return height.div_(total * misses.neg().where(misses > 0, torch.nan))

"""Setting each guide against null guides: their centre and spread at its abundance, and its place among them."""

import torch
from torch import Tensor

from hcs_torch.ops.sort import MAD_TO_SD, median, sort_with

MOST_BINS, GUIDES_PER_BIN = 20, 500  # a MAD of 500 values is good to 5%
CELLS, SQUASH = 1024, 4.0  # the null's histogram is of z / (|z| + SQUASH), so its cells are 0.008 sd wide at the centre
TAIL_POWER = 2  # beyond the last null guide the tail falls by this power of z: more slowly than any real one does


def local_null(effect: Tensor, level: Tensor, null: Tensor) -> tuple[Tensor, Tensor]:
    """The median and the squared, scaled MAD of ``effect`` (rows, guides) in bins of ``level``, at each guide's level.

    Only the ``null`` guides take part. A bin takes in all ties at its ends, so the guides' order has no say.
    """
    guides = torch.arange(level.shape[1], dtype=torch.int32, device=level.device)
    level = level.float()
    levels, order = sort_with(level.masked_fill(~null, torch.inf), guides)
    count = null.sum(1, keepdim=True).clamp_(min=1)
    bins = (count // GUIDES_PER_BIN).clamp_(1, MOST_BINS)
    number = torch.arange(MOST_BINS, device=level.device).minimum(bins - 1)  # the last bin fills spare places
    number = number[:, : max(2, min(MOST_BINS, len(guides) // GUIDES_PER_BIN))]
    start = torch.searchsorted(levels, levels.gather(1, count * number // bins))
    stop = torch.searchsorted(levels, levels.gather(1, count * (number + 1) // bins - 1), right=True)
    places = start[..., None] + guides[: int((stop - start).max())]
    members = order.gather(1, places.flatten(1).clamp(max=len(guides) - 1)).long()
    binned = effect.float().gather(1, members).view_as(places).masked_fill_(places >= stop[..., None], torch.nan)
    centres = median(binned)
    variances = median(binned.sub_(centres[..., None]).abs_()).mul_(MAD_TO_SD).square_()

    middles = levels.gather(1, count * (2 * number + 1) // (2 * bins)).nan_to_num_(posinf=0)
    upper = torch.searchsorted(middles, level.nan_to_num()).clamp_(1, middles.shape[1] - 1)
    lower = upper - 1
    low, high = middles.gather(1, lower), middles.gather(1, upper)
    part = ((level - low) / (high - low)).nan_to_num_().clamp_(0, 1)

    def at_level(values: Tensor) -> Tensor:
        return torch.lerp(values.nan_to_num_().gather(1, lower), values.gather(1, upper), part).to(effect.dtype)

    return at_level(centres), at_level(variances)


def normal_scores(z: Tensor, null: Tensor, bound: Tensor | None = None) -> Tensor:
    """The normal deviates that are as far out as ``z`` (rows, guides) is among the ``null`` guides. NaN stays NaN.

    No score is further out than its ``bound``, by default its z, or guides that are all but tied, as at a count of 0,
    would be drawn apart. The null's mean score is 0 all the same.

    >>> z = torch.tensor([[-1.0, 0, 1, 30, 300]])
    >>> normal_scores(z, torch.tensor([[True, True, True, True, False]])).round(decimals=1)[:, 2:]
    tensor([[0.1000, 0.8000, 2.8000]])
    """
    known = z.nan_to_num()
    place = (known / (known.abs() + SQUASH)).add_(1).mul_(CELLS / 2).clamp_(0, CELLS - 1e-3)
    cell = place.long()
    counts = cell.new_zeros((len(z), CELLS)).scatter_add_(1, cell, null.long())
    below = torch.nn.functional.pad(counts.cumsum(1), (1, 0)).to(z.dtype)  # at each edge of the cells
    total = below[:, -1:]
    squashed = torch.linspace(-1, 1, CELLS + 1, dtype=z.dtype, device=z.device).mul_(1 - 1e-4)
    edges = SQUASH * squashed / (1 - squashed.abs())
    upper, lower = _tail(total - below, total, edges), _tail(below, total, -edges)
    table = torch.special.ndtri(lower).where(lower < upper, -torch.special.ndtri(upper))
    scores = torch.lerp(table.gather(1, cell), table.gather(1, cell + 1), place.sub_(cell))
    bound = z.abs() if bound is None else bound
    scores.clamp_(-bound, bound)
    return scores.sub_(scores.where(null, torch.nan).nanmean(1, keepdim=True))


def _tail(beyond: Tensor, total: Tensor, edges: Tensor) -> Tensor:
    """The chance that one more null guide lies beyond each of ``edges``, given the number of those that do."""
    furthest = edges.where(beyond > 0, 1).amax(1, keepdim=True).clamp_(min=1)
    return (beyond + 1) / (total + 2) * (furthest / edges.maximum(furthest)) ** TAIL_POWER

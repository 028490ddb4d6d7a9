"""The watershed from seeds, as a minimum spanning forest (Cousty et al. 2009), in a few rounds over all pixels."""

import torch
from torch import Tensor
from torch.nn import functional

from hcs_torch.ops.morphology.objects import pick, where_true
from hcs_torch.ops.morphology.pieces import roots

LEVELS = 1 << 24  # to which a relief of 0 to 1 is rounded
_LOW_BITS = (1 << 32) - 1
_WALL = 1 << 62


def watershed(relief: Tensor, seeds: Tensor, mask: Tensor) -> Tensor:
    """Grow the labels ``seeds`` over ``mask``: each pixel goes to the seed that it reaches over the lowest pass.

    All are (fields, height, width). ``relief`` lies between 0 and 1, and ``mask`` holds the seeds.

    >>> relief, seeds = torch.tensor([[[0, 0.3, 0.2, 0.5, 0.1, 0, 0]]]), torch.tensor([[[7, 0, 0, 0, 0, 4, 0]]])
    >>> watershed(relief, seeds, torch.arange(7).view(1, 1, 7) < 6).tolist()
    [[[7, 7, 7, 4, 4, 4, 0]]]
    """
    place = torch.arange(relief.numel(), device=relief.device).view(relief.shape)
    height = (relief * LEVELS).long().add_(1).masked_fill_(seeds > 0, 0)
    keys = functional.pad((height << 32).add_(place).masked_fill_(~mask, _WALL), (1, 1, 1, 1), value=_WALL)
    lowest = torch.minimum(keys[:, :-2, 1:-1], keys[:, 2:, 1:-1])
    for neighbour in (keys[:, 1:-1, :-2], keys[:, 1:-1, 2:], keys[:, 1:-1, 1:-1]):
        lowest.clamp_(max=neighbour)
    basin = roots(lowest.bitwise_and_(_LOW_BITS).where(mask & (seeds == 0), place).flatten()).view(relief.shape)
    return pick(seeds, pick(_drained(basin, height, seeds, mask), basin))


def _drained(basin: Tensor, height: Tensor, seeds: Tensor, mask: Tensor) -> Tensor:
    """The basin in which each one ends, once those without a seed have spilled over their lowest passes (Borůvka)."""
    seedless, starts, ends = (pick(seeds, basin) == 0), [], []
    for axis in (1, 2):
        between = (basin != basin.roll(-1, axis)) & mask & mask.roll(-1, axis) & (seedless | seedless.roll(-1, axis))
        between.select(axis, -1).fill_(False)
        starts.append(where_true(between))
        ends.append(starts[-1] + (basin.shape[2] if axis == 1 else 1))
    pixels = torch.stack([torch.cat(starts), torch.cat(ends)])
    passes = pick(height, pixels).amax(0) << 32 | torch.arange(pixels.shape[1], device=basin.device)
    names, sides = pick(basin, pixels).unique(return_inverse=True)
    itself, spills = torch.arange(len(names), device=basin.device), pick(seeds, names) == 0
    target = itself
    while len(passes):
        least = torch.full_like(names, _WALL).scatter_reduce_(0, sides.flatten(), passes.repeat(2), "amin")
        chosen = where_true((pick(least, sides) == passes) & pick(spills, sides))
        into = itself.scatter(0, pick(sides, chosen), pick(sides.flip(0), chosen))
        into = roots(torch.minimum(into, itself).where(pick(into, into) == itself, into))  # two may choose each other
        target, sides = pick(into, target), pick(into, sides)
        left = where_true((sides[0] != sides[1]) & pick(spills, sides).any(0))
        sides, passes = sides[:, left], pick(passes, left)
    return torch.arange(basin.numel(), device=basin.device).scatter_(0, names, pick(names, target))

"""From a symmetric matrix of distances to a map: its edges, and where its samples lie.

The matrix may fill most of the memory, so nothing here copies it whole.
"""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.segments import take
from hcs_torch.ops.sort import sort

ZERO = 1.49e-8  # R's tolerance: a distance up to this is that of a sample to itself, or to a copy
BINS = 1 << 14  # for each unit of distance, in the histogram that locates a quantile
LAYOUT_STEPS = 60
GOLDEN_ANGLE = 2.4  # radians; its multiples spread evenly round a circle
SPACING = 0.1  # of the mean distance, added to every distance in a layout, so that like samples do not hide each other

Result = TypeVar("Result")


def _by_rows(work: Callable[[slice], Result], distances: Tensor) -> list[Result]:
    return in_blocks(work, len(distances), 32 * distances.shape[1], distances.device, "Mapping")


def smallest(distances: Tensor) -> Tensor:
    """Each row's smallest distance that is not zero; 2 if it has none."""
    return torch.cat(_by_rows(lambda rows: distances[rows].where(distances[rows] > ZERO, 2).amin(1), distances))


def shift_for(least: Tensor) -> Tensor:
    """What rScudo takes off all distances but the zeros, where ``least`` is the smallest: its whole hundredths.

    >>> shift_for(torch.tensor([0.257, 2.0]))
    tensor([0.2500, 0.0000])
    """
    return ((100 * least).floor() / torch.full_like(least, 100)).where(least < 2, 0)


def shift_(distances: Tensor) -> Tensor:
    """Shift ``distances`` in place, as rScudo does."""
    shift = shift_for(smallest(distances).min())
    _by_rows(lambda rows: distances[rows].sub_(shift * (distances[rows] > ZERO)), distances)
    return distances


def count_positive(distances: Tensor) -> Tensor:
    """How many of the distances that are not zero lie in each bin and the bins before it."""

    def count(rows: slice) -> Tensor:
        bins = (distances[rows] * BINS).int().add_(1).mul_(distances[rows] > ZERO)
        return torch.bincount(bins.flatten(), minlength=2 * BINS + 2)[1:]

    counts = _by_rows(count, distances)
    return sum(counts[1:], counts[0]).cumsum(0)


def sorted_stretch(distances: Tensor, counts: Tensor, first: int, last: int) -> Tensor:
    """Entries ``first`` to ``last`` of the sorted distances that are not zero, given their :func:`count_positive`."""
    counts = counts.cpu()
    low, high = torch.searchsorted(counts, counts.new_tensor([first, last]), right=True).tolist()

    def pick(rows: slice) -> Tensor:
        block = distances[rows]
        return block[(block > ZERO) & (block >= low / BINS) & (block < (high + 1) / BINS)]

    before = int(counts[low - 1]) if low else 0
    return sort(torch.cat(_by_rows(pick, distances)))[first - before : last - before + 1]


def edge_limit(distances: Tensor, fraction: float) -> float:
    """The ``fraction`` quantile, interpolated, of all the distances that are not zero.

    >>> edge_limit(torch.tensor([[0, 1, 2], [1, 0, 1.5], [2, 1.5, 0]]), 0.3)
    1.25
    """
    counts = count_positive(distances)
    if not (total := int(counts[-1])):
        return 0.0
    at = (total - 1) * fraction
    low, high = sorted_stretch(distances, counts, int(at), min(int(at) + 1, total - 1))[[0, -1]].tolist()
    return low + (high - low) * (at - int(at))


def edges(distances: Tensor, limit: float) -> tuple[Tensor, Tensor]:
    """The pairs (edges, 2), lower number first, that are at most ``limit`` apart, and their distances."""

    def find(rows: slice) -> tuple[Tensor, Tensor]:
        block = distances[rows, rows.start :]
        pairs = (block <= limit).triu_(1).nonzero()
        return (pairs + rows.start).int(), block[pairs[:, 0], pairs[:, 1]]

    pairs, lengths = zip(*_by_rows(find, distances), strict=True)
    return torch.cat(pairs), torch.cat(lengths)


def nearest(distances: Tensor, count: int) -> Tensor:
    """The ``count`` nearest other samples (samples, count) of each, nearest first; of equals, the earliest."""
    places = torch.arange(len(distances), device=distances.device)

    def find(rows: slice) -> Tensor:
        keys = (distances[rows] * (1 << 36)).long().mul_(len(places)).add_(places)  # no two are equal
        return keys.scatter_(1, places[rows, None], 1 << 62).topk(count, largest=False).indices

    return torch.cat(_by_rows(find, distances))


def layout(distances: Tensor, landmarks: Tensor, numbers: Tensor | None = None) -> Tensor:
    """Points (samples, 2) whose distances follow the given ones, the short ones most closely.

    Classical scaling gives the start, and stress majorisation (Gansner et al. 2004) the rest. Every sample is placed
    against the ``landmarks`` alone, so that the cost is linear. Copies of a sample start apart, in directions that
    their ``numbers`` (samples,) give: by default their places.
    """
    target = take(distances, landmarks)
    target += SPACING * target.mean() + ZERO
    others = torch.arange(len(distances), device=distances.device)[:, None] != landmarks
    inner = (target * others).square_()
    inner -= inner.mean(1, keepdim=True)
    inner -= inner[landmarks].mean(0)
    sizes, axes = (part.to(inner.device)[..., -2:].flip(-1) for part in torch.linalg.eigh(inner[landmarks].cpu() / -2))
    axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()  # the same way up on every machine
    start = inner @ axes / (-2 * sizes.clamp(min=ZERO).sqrt())
    points = torch.nn.functional.pad(start, (0, 2 - start.shape[1])).float()
    turn = (torch.arange(len(points), device=points.device) if numbers is None else numbers) * GOLDEN_ANGLE
    points += torch.stack([turn.cos(), turn.sin()], 1) * target.mean().float() / 100
    weight = (others / target).float()
    weight /= weight.sum(1, keepdim=True).clamp_(min=ZERO)
    reach = weight * target.float()
    for _ in range(LAYOUT_STEPS):
        anchors = points[landmarks]
        push = reach / torch.cdist(points, anchors).clamp_(min=1e-4)
        points = points.lerp((weight - push) @ anchors + push.sum(1, keepdim=True) * points, 0.8)
    return points

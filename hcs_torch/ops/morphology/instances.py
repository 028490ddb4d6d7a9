"""From the network's maps to single nuclei: each pixel votes for a centroid, and each peak of votes is a nucleus."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from hcs_torch.ops.morphology import filters
from hcs_torch.ops.morphology.network import Maps
from hcs_torch.ops.morphology.objects import exact_sums, pick, where_true

VOTE_SQUARE = 2  # pixels a side of the squares in which votes are counted
CLIMB = 8  # squares that a vote may move towards its peak


class Candidates(NamedTuple):
    """Possible nuclei, numbered from 1 through all fields. The vectors have an entry for 0 too."""

    labels: Tensor  # (fields, height, width) int32
    area: Tensor  # pixels; 0 for a number that is not in use
    confidence: Tensor  # the mean probability of its pixels
    scatter: Tensor  # the root mean square distance of its votes from its centroid, in radii


def candidates(maps: Maps) -> Candidates:
    """Group the pixels that probably lie in a nucleus."""
    _, height, width = shape = maps.inside.shape
    at = where_true(maps.inside > 0)
    line = at // width
    field = line // height
    places = torch.stack([line - field * height, at - line * width]).float()
    in_offsets = at + field * (height * width)
    votes = places + pick(maps.offsets, torch.stack([in_offsets, in_offsets + height * width]))

    owner, count = _peaks(field, votes, shape)
    labels = torch.zeros(shape, dtype=torch.int32, device=at.device)
    labels.view(-1).scatter_(0, at, owner.int())
    area = exact_sums(owner, torch.ones_like(owner), count)
    centroid = torch.stack([exact_sums(owner, place, count) for place in places]) / area
    miss = exact_sums(owner, (votes - centroid.float().index_select(1, owner)).square_().sum(0), count)
    probability = exact_sums(owner, pick(maps.inside, at).sigmoid_(), count)
    return Candidates(labels, area, confidence=probability / area, scatter=(miss * math.pi).sqrt() / area)


def _peaks(field: Tensor, votes: Tensor, shape: torch.Size) -> tuple[Tensor, int]:
    """The peak, from 1, that each of ``votes`` (2, pixels) climbs to, and one more than their number."""
    rows, columns = (size // VOTE_SQUARE + 3 for size in shape[1:])  # with an empty frame
    y, x = (
        (axis / VOTE_SQUARE + 1.25).long().clamp_(1, size - 2)
        for axis, size in zip(votes, (rows, columns), strict=True)
    )
    square = (field * rows + y) * columns + x
    tally = votes.new_zeros(shape[0] * rows * columns).index_add_(0, square, torch.ones_like(votes[0]))
    voted = where_true(tally > 0)
    density = functional.pad(filters.smooth(tally.view(-1, rows, columns), 0)[:, 1:-1, 1:-1], (1, 1, 1, 1), value=-1.0)
    step = torch.arange(-1, 2, device=votes.device)
    around, reached = (step[:, None] * columns + step).flatten(), voted
    for _ in range(CLIMB):
        reached = reached + pick(around, pick(density, reached[:, None] + around).argmax(1))
    peaks, peak = reached.unique(return_inverse=True)
    return pick(square.new_zeros(len(tally)).scatter_(0, voted, peak + 1), square), len(peaks) + 1


def at_size(labels: Tensor, inside: Tensor, size: tuple[int, int]) -> Tensor:
    """``labels`` in fields of another ``size``, with the smooth outlines that the log odds ``inside`` give there."""
    if labels.shape[1:] == size:
        return labels
    wider = labels.where(labels > 0, filters.maximum_filter(labels, 1))
    for axis, length in enumerate(size, 1):
        nearest = (2 * torch.arange(length, device=labels.device) + 1) * labels.shape[axis] // (2 * length)
        wider = (
            wider.index_select(axis, nearest) if axis == 1 else wider.gather(2, nearest.expand(*wider.shape[:2], -1))
        )
    return wider.mul_(filters.resized(inside, size) > 0)

"""The connected pieces of label images, from their runs: stretches of one label within a row, far fewer than pixels."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hcs_torch.ops.dispatch import on_cpu
from hcs_torch.ops.morphology.objects import changes, exact_sums, pick, where_true


def roots(parent: Tensor) -> Tensor:
    """Where each chain of pointers ends.

    >>> roots(torch.tensor([0, 0, 1, 2, 4])).tolist()
    [0, 0, 0, 0, 4]
    """
    while not torch.equal(parent, shorter := pick(parent, pick(parent, parent))):
        parent = shorter
    return parent


def joined(count: int, first: Tensor, second: Tensor) -> Tensor:
    """For each of ``count`` nodes, the lowest one that it reaches by links between ``first`` and ``second``.

    >>> joined(4, torch.tensor([3, 2]), torch.tensor([2, 0])).tolist()
    [0, 1, 0, 0]
    """
    group = torch.arange(count, device=first.device)
    while len(first):  # hook each group to its least neighbour, and shorten the paths
        group = roots(group.scatter_reduce_(0, torch.maximum(first, second), torch.minimum(first, second), "amin"))
        first, second = pick(group, first), pick(group, second)
        apart = where_true(first != second)
        first, second = pick(first, apart), pick(second, apart)
    return group


@on_cpu(lambda values, lengths, total: torch.from_numpy(np.repeat(values.numpy(), lengths.numpy())))
def _repeated(values: Tensor, lengths: Tensor, total: int) -> Tensor:
    return values.repeat_interleave(lengths, output_size=total)


@dataclass(frozen=True)
class Runs:
    """The runs of label images (fields, height, width) in reading order, those of the background among them."""

    shape: torch.Size
    start: Tensor  # in the flattened fields
    length: Tensor
    label: Tensor

    @classmethod
    def of(cls, labels: Tensor) -> "Runs":
        """The runs of ``labels``."""
        bounds = changes(labels.reshape(-1), labels.shape[2])
        return cls(shape=labels.shape, start=bounds[:-1], length=bounds.diff(), label=pick(labels, bounds[:-1]).long())

    def places(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each run's field, row and first column."""
        _, height, width = self.shape
        line = self.start // width
        return line // height, line % height, self.start - line * width

    def painted(self, values: Tensor) -> Tensor:
        """The images in which each run has its entry of ``values``."""
        return _repeated(values, self.length, self.shape.numel()).view(self.shape)

    def boxes(self, count: int) -> Tensor:
        """The (top, left, bottom, right) of the labels 0 to ``count``, as (4, labels); the last two lie just beyond."""
        _, row, column = self.places()
        ends = ((row, "amin"), (column, "amin"), (row + 1, "amax"), (column + self.length, "amax"))
        empty = row.new_zeros(count + 1)
        return torch.stack([empty.scatter_reduce(0, self.label, end, how, include_self=False) for end, how in ends])

    def pieces(self, corners: bool = True) -> tuple[Tensor, Tensor]:
        """The first run of the piece that each run is part of, and the area of the piece that each run is the first of.

        Runs of a label are joined if they share a side, or one of their ``corners``. The background is not joined.
        """
        (_, height, width), (_, row, column) = self.shape, self.places()
        upper = where_true((self.label > 0) & (row < height - 1))
        first_below = self.start + width - (column > 0) * int(corners)
        last_below = self.start + width + self.length - 1 + (column + self.length < width) * int(corners)
        first, last = (
            torch.searchsorted(self.start, pick(at, upper), right=True) - 1 for at in (first_below, last_below)
        )
        touching = last - first + 1
        link = torch.repeat_interleave(touching)
        lower = pick(first - touching.cumsum(0) + touching, link) + torch.arange(len(link), device=link.device)
        upper = pick(upper, link)
        alike = where_true(pick(self.label, upper) == pick(self.label, lower))
        piece = joined(len(self.start), pick(upper, alike), pick(lower, alike))
        return piece, exact_sums(piece, self.length * (self.label > 0), len(piece)).long()


def main_pieces(labels: Tensor, count: int) -> tuple[Tensor, list[int]]:
    """The largest piece of each label, numbered from 1 in each field in reading order, and how many each field has.

    No two fields share a label, and none is over ``count``.

    >>> numbered, counts = main_pieces(torch.tensor([[[7, 0, 4, 0, 7, 7]]]), 7)
    >>> numbered.tolist(), counts
    ([[[0, 0, 1, 0, 2, 2]]], [2])
    """
    runs = Runs.of(labels)
    piece, area = runs.pieces()
    merit = area * len(piece) - torch.arange(len(piece), device=piece.device)  # of equals, the first
    best = merit.new_zeros(count + 1).scatter_reduce_(0, runs.label, merit, "amax")
    main, field = (merit == pick(best, runs.label)) & (area > 0), runs.places()[0]
    counts = exact_sums(field, main, len(labels)).long()
    number = (main.cumsum(0) - pick(counts.cumsum(0) - counts, field)) * main
    return runs.painted(pick(number, piece).int()), counts.tolist()


def without_strays(labels: Tensor, count: int, share: float) -> tuple[Tensor, int]:
    """One field's ``labels`` without the pieces under a ``share`` of their label's largest, and how many had any.

    >>> without_strays(torch.tensor([[[1, 1, 1, 0, 1, 2]]]), 2, share=0.5)
    (tensor([[[1, 1, 1, 0, 0, 2]]], dtype=torch.int32), 1)
    """
    runs = Runs.of(labels)
    piece, area = runs.pieces()
    largest = area.new_zeros(count + 1).scatter_reduce_(0, runs.label, area, "amax")
    stray = pick(area, piece) < share * pick(largest, runs.label)
    return runs.painted(runs.label.masked_fill(stray, 0).int()), len(runs.label[stray].unique())


def fill_holes(masks: Tensor, largest: float) -> Tensor:
    """Fill the holes of up to ``largest`` pixels. A larger one is a gap that touching objects enclose.

    >>> fill_holes(torch.tensor([[[0, 1, 0], [1, 0, 1], [0, 1, 0]]]).bool(), 1)[0, 1].tolist()
    [True, True, True]
    """
    gaps, (_, height, width) = Runs.of(~masks), masks.shape
    (piece, area), (_, row, column) = gaps.pieces(corners=False), gaps.places()
    at_border = (row == 0) | (row == height - 1) | (column == 0) | (column + gaps.length == width)
    hole = (area <= largest) & (exact_sums(piece, at_border, len(piece)) == 0)
    return gaps.painted(pick(hole, piece) | (gaps.label == 0))

"""The pixels of all objects in a batch of fields, laid out so that every reduction over an object is a dense one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hcs_torch.ops.dispatch import on_cpu
from hcs_torch.ops.sort import sort

LANES = 32  # pixels in a row of the layout: a warp, and on average half of it is wasted once an object
MARGIN = 3  # between the rows and fields of a canvas: as far as any feature looks for a neighbour

Features = dict[str, Tensor]  # by name: a value an object


@on_cpu(lambda mask: torch.from_numpy(np.flatnonzero(mask.numpy())))  # several times faster
def where_true(mask: Tensor) -> Tensor:
    """The flat positions at which ``mask`` holds."""
    return mask.flatten().nonzero()[:, 0]


@on_cpu(lambda first, second, out: torch.from_numpy(np.not_equal(first.numpy(), second.numpy(), out=out.numpy())))
def _differ(first: Tensor, second: Tensor, out: Tensor) -> Tensor:
    return torch.ne(first, second, out=out)


def changes(flat: Tensor, period: int) -> Tensor:
    """Where ``flat`` takes a new value, and every multiple of ``period`` up to its length."""
    change = flat.new_empty(len(flat) + 1, dtype=torch.bool)
    _differ(flat[1:], flat[:-1], out=change[1:-1])
    change[::period] = True
    return where_true(change)


def pick(values: Tensor, index: Tensor) -> Tensor:
    """``values.flatten()[index]``, by the quickest of torch's gathers."""
    return values.reshape(-1).index_select(0, index.reshape(-1)).view(index.shape)


@on_cpu(lambda ordered, values: torch.from_numpy(np.searchsorted(ordered.numpy(), values.numpy())))
def _places(ordered: Tensor, values: Tensor) -> Tensor:
    return torch.searchsorted(ordered, values)


class _Runs(NamedTuple):
    """The stretches of each object within a row. Ends are positions in the fields, below the bits of their object."""

    start: Tensor
    stop: Tensor
    to_layout: Tensor  # what turns its ends into places in the layout


def _rows(size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The ``owner``, ``offsets`` and ``inside`` of the layout for objects of ``size`` pixels."""
    rows = (size + LANES - 1) // LANES
    offsets, owner = functional.pad(rows.cumsum(0), (1, 0)), torch.repeat_interleave(rows)
    left = pick(size + LANES * offsets[:-1], owner) - LANES * torch.arange(len(owner), device=size.device)
    filled = torch.ones((LANES + 1, LANES), dtype=torch.float32, device=size.device).tril_(-1)
    return owner, offsets, filled.index_select(0, left.clamp_(max=LANES))


@dataclass(frozen=True)
class Objects:
    """Each object's pixels fill whole rows of :data:`LANES`; the last row is padded with the last pixel.

    A sum is then a dense sum of each row and a short one over an object's rows, in the same order on every run.

    >>> objects = Objects.of(torch.tensor([[[1, 0, 2, 2]]]), 2)
    >>> objects.mean(objects.values(torch.tensor([[[5.0, 0.0, 1.0, 2.0]]]))).tolist()
    [5.0, 1.5]
    """

    shape: tuple[int, int, int]  # fields, height, width
    at: Tensor  # (rows, LANES) int32: positions in the flattened fields
    inside: Tensor  # (rows, LANES) float32: 0 in the padding, else 1
    owner: Tensor  # (rows,) the object of each row
    offsets: Tensor  # (objects + 1,) each object's first row
    size: Tensor  # (objects,) pixels
    runs: _Runs | None = None  # an edge has none

    @classmethod
    def of(cls, labels: Tensor, count: int) -> "Objects":
        """The objects of ``labels`` (fields, height, width), numbered 1 to ``count`` over all fields, without gaps."""
        return cls._of_runs(labels, [0] * len(labels), count)

    @classmethod
    def by_field(cls, labels: Tensor, counts: Sequence[int]) -> "Objects":
        """The objects of ``labels`` that are numbered from 1 in each field, up to its entry of ``counts``.

        >>> Objects.by_field(torch.tensor([[[2, 1, 2]], [[0, 0, 0]], [[1, 1, 1]]]), [2, 0, 1]).size.tolist()
        [1, 2, 3]
        """
        return cls._of_runs(labels, [*accumulate(counts[:-1], initial=0)], sum(counts))

    @classmethod
    def _of_runs(cls, labels: Tensor, before: list[int], count: int) -> "Objects":
        """Runs of one label are sorted, since they are far fewer than pixels. Fields have objects ``before`` theirs."""
        (fields, height, width), flat, device = labels.shape, labels.reshape(-1), labels.device
        bounds = changes(flat, width)
        label = pick(flat, bounds[:-1])
        filled = where_true(label > 0)
        start, stop = pick(bounds, filled), pick(bounds[1:], filled)
        field = start.double().div_(height * width).long()
        number = pick(label, filled) + pick(torch.tensor(before, device=device), field) - 1
        keys = sort((number << 32).bitwise_or_(torch.arange(len(start), device=device)))
        order, number = keys.int(), keys >> 32
        start, stop = pick(start, order), pick(stop, order)
        pixels_before = functional.pad((stop - start).cumsum(0), (1, 0))
        first_pixel = pick(pixels_before, _places(number, torch.arange(count + 1, device=device)))
        size = first_pixel.diff()
        owner, offsets, inside = _rows(size)
        # Positions rise by 1 within a run and by 0 in the padding, and jump where a run starts.
        in_layout = pixels_before[:-1] + pick(offsets * LANES - first_pixel, number)
        jumps = (start - functional.pad(stop - 1, (1, 0))[:-1]).int()
        at = inside.int().flatten().scatter_(0, in_layout, jumps).cumsum_(0).view_as(inside)
        start, stop = start + (number << 32), stop + (number << 32)
        runs = _Runs(start=start, stop=stop, to_layout=in_layout - start)
        return cls(
            shape=(fields, height, width), at=at, inside=inside, owner=owner, offsets=offsets, size=size, runs=runs
        )

    @property
    def count(self) -> int:
        """The number of objects."""
        return len(self.size)

    def values(self, images: Tensor) -> Tensor:
        """The objects' pixels in ``images`` (fields, height, width), as (rows, LANES)."""
        return pick(images, self.at)

    def spread(self, values: Tensor) -> Tensor:
        """A value an object as a column that broadcasts over its pixels."""
        return values.index_select(0, self.owner)[:, None]

    def gather(self, by_row: Tensor, how: str = "sum") -> Tensor:
        """Reduce (rows, ...) to (objects, ...)."""
        return torch.segment_reduce(by_row, how, offsets=self.offsets, unsafe=True)

    def total(self, masked: Tensor) -> Tensor:
        """Each object's sum, as float64, of values that are 0 in the padding."""
        return self.gather(masked.sum(1).double())

    def sum(self, values: Tensor) -> Tensor:
        """Each object's sum, as float64."""
        return self.total(values * self.inside)

    def mean(self, values: Tensor) -> Tensor:
        """Each object's mean, as float64."""
        return self.sum(values) / self.size

    def max(self, values: Tensor) -> Tensor:
        """Each object's maximum."""
        return self.gather(values.amax(1), "max")

    def min(self, values: Tensor) -> Tensor:
        """Each object's minimum."""
        return self.gather(values.amin(1), "min")

    @cached_property
    def field(self) -> Tensor:
        """The field of each object."""
        return self.at[self.offsets[:-1], 0].long() // (self.shape[1] * self.shape[2])

    @cached_property
    def yx(self) -> tuple[Tensor, Tensor]:
        """Each pixel's row and column in its field, as float32."""
        _, height, width = self.shape
        exact = torch.float32 if height * width <= 1 << 21 else torch.float64
        within = (self.at - self.spread((self.field * height * width).int())).to(exact)
        y = (within + 0.5).mul_(1 / width).floor_()  # integer division is several times slower
        return y.float(), within.sub_(y, alpha=width).float()

    @cached_property
    def centre(self) -> tuple[Tensor, Tensor]:
        """Each object's centroid (y, x), as float64."""
        return self.mean(self.yx[0]), self.mean(self.yx[1])

    def around(self, centre: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        """Each pixel's (y, x) from its object's ``centre``; whole pixels go first, which keeps float32 exact."""
        y, x = (
            (place - self.spread(middle.floor().float())).sub_(self.spread((middle - middle.floor()).float()))
            for place, middle in zip(self.yx, centre, strict=True)
        )
        return y, x

    @cached_property
    def centred(self) -> tuple[Tensor, Tensor]:
        """Each pixel's (y, x) from its object's centroid."""
        return self.around(self.centre)

    def weighted_centre(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The centroid (y, x) under ``weights`` (rows, LANES); NaN where they sum to 0."""
        weights = weights * self.inside
        mass = self.total(weights)
        y, x = (middle + self.total(weights * d) / mass for middle, d in zip(self.centre, self.centred, strict=True))
        return y, x

    @property
    def pitch(self) -> int:
        """From one row of the canvas to the next."""
        return self.shape[2] + MARGIN

    @cached_property
    def _on_canvas(self) -> Tensor:
        return (
            self.at
            + MARGIN * self.yx[0].int()
            + self.spread((self.field * MARGIN * (self.shape[1] + self.pitch)).int())
        )

    def canvas(self, values: Tensor, background: float) -> Tensor:
        """Paint the objects' pixels with ``values`` on flat fields that have a margin, for :meth:`neighbours`."""
        fields, height, _ = self.shape
        flat = values.new_full(((fields * (height + MARGIN) + 2 * MARGIN) * self.pitch,), background)
        flat[MARGIN * self.pitch :].scatter_(0, self._on_canvas.flatten().long(), values.expand_as(self.at).flatten())
        return flat

    def neighbours(self, canvas: Tensor, down: int, right: int) -> Tensor:
        """What ``canvas`` holds so far from each pixel; ``down`` is -2 to 3 and ``right`` -3 to 3."""
        return pick(canvas[(MARGIN + down) * self.pitch + right :], self._on_canvas)

    def same(self, offsets: list[tuple[int, int]]) -> list[Tensor]:
        """For each offset, whether a pixel's neighbour there belongs to the same object."""
        owner = self.owner.to(torch.int16 if self.count <= 1 << 15 else torch.int32)[:, None]  # half the canvas to fill
        canvas = self.canvas(owner, -1)
        return [self.neighbours(canvas, *offset) == owner for offset in offsets]

    def is_local_maximum(self, values: Tensor, chosen: Tensor, radius: int) -> Tensor:
        """Whether the ``chosen`` places of ``values`` top all object pixels within ``radius``; of equals, the first."""
        step = torch.arange(-radius, radius + 1, device=values.device)
        square = ((MARGIN + step[:, None]) * self.pitch + step).flatten()
        around = pick(self.canvas(values, -torch.inf), pick(self._on_canvas, chosen)[:, None] + square)
        return around.argmax(1) == len(square) // 2

    @cached_property
    def _joined(self) -> Tensor:
        """Whether each place of the layout, and one beyond it, holds the right-hand neighbour of the place before."""
        joined = functional.pad(self._on_canvas.flatten().diff() == 1, (1, 1))
        return joined.index_fill_(0, self.offsets * LANES, False)

    def _subset(self, places: Tensor, at: Tensor) -> "Objects":
        """The same objects, with an entry of ``at`` for each of the rising ``places`` of the layout."""
        first = torch.searchsorted(places, self.offsets * LANES)
        owner, offsets, inside = _rows(size := first.diff())
        at = pick(at, inside.int().flatten().cumsum_(0).sub_(1)).view_as(inside)
        return Objects(shape=self.shape, at=at, inside=inside, owner=owner, offsets=offsets, size=size)

    @cached_property
    def edge(self) -> "Objects":
        """The objects' inner edges: the pixels that lack one of their four neighbours."""
        assert self.runs is not None
        (start, stop, to_layout), width = self.runs, self.shape[2]
        # Where a run lies over another of its object, the one has a neighbour below and the other one above.
        first = _places(stop, start + (width + 1))
        touching = _places(start, stop + width) - first
        upper = torch.repeat_interleave(touching)
        lower = pick(first - touching.cumsum(0) + touching, upper) + torch.arange(len(upper), device=upper.device)
        left = torch.maximum(pick(start, upper) + width, pick(start, lower))
        right = torch.minimum(pick(stop, upper) + width, pick(stop, lower))
        above, below = pick(to_layout, upper) - width, pick(to_layout, lower)
        # So count the neighbours that each pixel lacks above and below. A run's ends lack one at their side.
        rises, falls = torch.cat([right + above, right + below]), torch.cat([left + above, left + below])
        steps = self.at.new_zeros(self.at.numel() + 1)
        for places, step in ((start + to_layout, 2), (stop + to_layout, -2), (rises, 1), (falls, -1)):
            steps.index_add_(0, places, steps.new_full(places.shape, step))
        lacking = steps.cumsum_(0).index_fill_(0, torch.cat([start + to_layout, stop + to_layout - 1]), 1)
        kept = where_true(lacking.bool())
        return self._subset(kept, pick(self.at, kept))

    @cached_property
    def strips(self) -> tuple["Objects", Tensor]:
        """Level strips of up to :data:`LANES` pixels that cover the objects, and their lengths (0 in the padding).

        Their ``at`` is where each starts in this layout, so their ``values`` picks from (rows, LANES).
        """
        breaks = where_true(~self._joined)
        runs = where_true(pick(self.inside, breaks[:-1]) > 0)
        start, stop = pick(breaks, runs), pick(breaks[1:], runs)
        pieces = (stop - start + LANES - 1) // LANES
        run = torch.repeat_interleave(pieces)
        start = pick(start - LANES * (pieces.cumsum(0) - pieces), run) + LANES * torch.arange(
            len(run), device=run.device
        )
        order = self._subset(start, torch.arange(len(run), device=run.device))
        length = order.values((pick(stop, run) - start).clamp_(max=LANES)) * order.inside.long()
        return replace(order, at=order.values(start)), length


def exact_sums(index: Tensor, whole: Tensor, count: int) -> Tensor:
    """Sum ``whole`` numbers into ``count`` bins, as float64. Being exact, the sums do not depend on their order."""
    return whole.new_zeros(count, dtype=torch.float64).index_add_(0, index.flatten(), whole.flatten().double())

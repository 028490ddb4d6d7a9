"""The pixels of all objects in a batch of fields, laid out so that every reduction over an object is a dense one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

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


def _changes(flat: Tensor, period: int) -> Tensor:
    """Where ``flat`` takes a new value, and every multiple of ``period`` up to its length."""
    change = flat.new_empty(len(flat) + 1, dtype=torch.bool)
    _differ(flat[1:], flat[:-1], out=change[1:-1])
    change[::period] = True
    return where_true(change)


def pick(values: Tensor, index: Tensor) -> Tensor:
    """``values.flatten()[index]``, by the quickest of torch's gathers."""
    return values.reshape(-1).index_select(0, index.reshape(-1)).view(index.shape)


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
        flat, pixels, device = labels.reshape(-1), labels[0].numel(), labels.device
        bounds = _changes(flat, pixels)
        label = pick(flat, bounds[:-1])
        runs = where_true(label > 0)
        owner = pick(label, runs) + pick(torch.tensor(before, device=device), pick(bounds, runs) // pixels) - 1
        keys = sort((owner << 32).bitwise_or_(runs))
        start, stop = pick(bounds, keys.int()), pick(bounds[1:], keys.int())
        offsets = functional.pad((stop - start).cumsum(0), (1, 0))
        steps = torch.ones(int(offsets[-1]), dtype=torch.int32, device=device)
        steps.scatter_(0, offsets[:-1], (start - functional.pad(stop - 1, (1, 0))[:-1]).int())
        size = pick(offsets, torch.searchsorted(keys, torch.arange(count + 1, device=device) << 32)).diff()
        return cls._laid_out(steps.cumsum_(0), size, labels.shape)

    @classmethod
    def _laid_out(cls, at: Tensor, size: Tensor, shape: tuple[int, ...]) -> "Objects":
        rows, end = (size + LANES - 1) // LANES, size.cumsum(0)
        offsets, owner = functional.pad(rows.cumsum(0), (1, 0)), torch.repeat_interleave(rows)
        first = (end - size - LANES * offsets[:-1])[owner] + LANES * torch.arange(len(owner), device=at.device)
        place = first.int()[:, None] + torch.arange(LANES, dtype=torch.int32, device=at.device)
        last = (end - 1).int()[owner, None]
        inside = (last + 1 - place).clamp_(0, 1).float()
        return cls(
            shape=(shape[0], shape[1], shape[2]),
            at=pick(at, place.clamp_(max=last)),
            inside=inside,
            owner=owner,
            offsets=offsets,
            size=size,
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
        within = (self.at - self.spread((self.field * height * width).int())).double()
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
        return self._laid_out(at, torch.searchsorted(places, self.offsets * LANES).diff(), self.shape)

    @cached_property
    def edge(self) -> "Objects":
        """The objects' inner edges: the pixels that lack one of their four neighbours."""
        up, down = self.same([(-1, 0), (1, 0)])
        inner = (up & down).flatten() & self._joined[:-1] & self._joined[1:]
        kept = where_true(inner.logical_not_() & self.inside.bool().flatten())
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

"""Groups of unequal size, laid out so that every reduction over them is a dense one."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Segments:
    """Members (wells, reagents) sorted by group, and groups sorted by size.

    Groups of one size then form a dense (groups, size) slab, and a screen has few sizes.

    >>> segments = Segments.of(torch.tensor([0, 1, 0]))
    >>> segments.mean(torch.tensor([[1.0, 5.0, 2.0]]))
    tensor([[1.5000, 5.0000]])
    """

    place: Tensor  # (groups,) each group's place in the layout
    member_place: Tensor  # (members,) int32: the place of each member's group
    order: Tensor  # (members,) the members in layout order
    shapes: tuple[tuple[int, int], ...]  # (groups, size) of each slab

    @classmethod
    def of(cls, group: Tensor) -> "Segments":
        """Lay out members by their ``group`` (members,), numbered from 0 without gaps."""
        size, by_size = torch.bincount(group).sort(stable=True)
        place = by_size.argsort()
        sizes, counts = size.unique_consecutive(return_counts=True)
        member_place = place[group]
        shapes = tuple(zip(counts.tolist(), sizes.tolist(), strict=True))
        return cls(place=place, member_place=member_place.int(), order=member_place.argsort(stable=True), shapes=shapes)

    @property
    def count(self) -> int:
        """The number of groups."""
        return len(self.place)

    def slabs(self, laid_out: Tensor) -> Iterator[Tensor]:
        """Views (columns, groups, size) of ``laid_out`` (columns, members), which is in layout order."""
        pieces = laid_out.split([groups * size for groups, size in self.shapes], 1)
        return (piece.unflatten(1, shape) for piece, shape in zip(pieces, self.shapes, strict=True))

    def join(self, parts: list[Tensor]) -> Tensor:
        """Put one result (columns, groups) a slab back into the order of the groups."""
        return take(torch.cat(parts, 1), self.place)

    def sum(self, values: Tensor) -> Tensor:
        """Sum ``values`` (columns, members) in each group, in a fixed order on every device."""
        return self.join([slab.sum(2) for slab in self.slabs(take(values, self.order))])

    def mean(self, values: Tensor) -> Tensor:
        """Average ``values`` (columns, members) in each group, ignoring NaN."""
        return self.join([slab.nanmean(2) for slab in self.slabs(take(values, self.order))])


def take(values: Tensor, index: Tensor) -> Tensor:
    """``values[:, index]``, by a gather, which is several times quicker on the CPU."""
    return values.gather(1, index.flatten().expand(len(values), -1)).unflatten(1, index.shape)


def padded_members(group: Tensor, count: int) -> Tensor:
    """The members of each of ``count`` groups as rows, padded with ``len(group)``. Group -1 is no group.

    >>> padded_members(torch.tensor([1, 0, 1, -1]), 2)
    tensor([[1, 4],
            [0, 2]])
    """
    ordered, members = group.sort(stable=True)
    slot = torch.arange(len(group), device=group.device) - torch.searchsorted(ordered, ordered)
    slot *= ordered >= 0
    table = group.new_full((count + 1, int(slot.max()) + 1), len(group))  # the last row takes group -1
    return table.index_put_((ordered, slot), members)[:-1]


def take_padded(values: Tensor, members: Tensor) -> Tensor:
    """Arrange ``values`` (columns, members) as :func:`padded_members` says, with NaN in the padding."""
    return take(torch.nn.functional.pad(values, (0, 1), value=torch.nan), members)

"""A library of guides as hash tables, for looking up many sequences at once with up to one mismatch."""

from dataclasses import dataclass

import torch
from torch import Tensor

from hcs_torch.ops.blocks import budget, split
from hcs_torch.ops.reads.packing import HALF, WINDOW, end_mark, letter_mask, pack, reverse_complement, widened
from hcs_torch.ops.sort import sort, zeros_at

SLOTS_PER_KEY = 4  # few enough for the cache, and enough that most keys have a slot to themselves
PAIR_BYTES = 80  # of temporaries, for a query and one key of its slot

_HASH = 0x9E3779B97F4A7C15 - (1 << 64)  # 2^64 over the golden ratio, as a signed factor
_EVEN_LETTERS = 0x5555555555555555


@dataclass(frozen=True)
class Queries:
    """Stretches of reads to look up, each as long as some guide."""

    key: Tensor  # with its end mark
    mask: Tensor  # the bits of ``key`` that are letters
    unknown: Tensor  # a bit for each letter that is not A, C, G or T

    @classmethod
    def of(cls, windows: Tensor, mask: Tensor, mark: Tensor) -> "Queries":
        """The start of each of ``windows`` (n, 32), with its :func:`letter_mask` and :func:`end_mark`."""
        key, unknown = pack(windows)
        return cls(key.bitwise_and_(mask).bitwise_or_(mark), mask, unknown.bitwise_and_(mask))

    def take(self, rows: Tensor) -> "Queries":
        """Those at ``rows``."""
        return Queries(*(part.index_select(0, rows) for part in (self.key, self.mask, self.unknown)))

    def without(self, letters: int) -> Tensor:
        """The keys without the bits of some ``letters``."""
        return self.key & ~(self.mask & letters) if letters else self.key


@dataclass(frozen=True)
class _Table:
    """Keys in the order of their slots. A slot comes from all of a key but its ``ignored`` letters."""

    ignored: int
    bits: int
    start: Tensor  # (slots + 1,) int32: where each slot's keys begin
    key: Tensor
    entry: Tensor  # each key's place in the index
    fullest: int  # the most keys in a slot

    @classmethod
    def of(cls, entries: Queries, ignored: int) -> "_Table":
        count = len(entries.key)
        bits = (SLOTS_PER_KEY * count).bit_length()
        slot = _slot(entries.without(ignored), bits)
        entry = sort(slot << 32 | torch.arange(count, device=slot.device)) & HALF
        sizes = torch.bincount(slot, minlength=1 << bits)
        start = torch.nn.functional.pad(sizes.cumsum(0), (1, 0)).int()
        return cls(ignored, bits, start, entries.key[entry], entry, int(sizes.max()))

    def find(self, queries: Queries) -> tuple[Tensor, Tensor]:
        """The pairs of query and entry that are equal or, if letters are ignored, differ in at most one of them."""
        slot = _slot(queries.without(self.ignored), self.bits)
        first = self.start.index_select(0, slot)
        size = self.start[1:].index_select(0, slot).sub_(first).long()
        # Guides that share half their letters, as in a scan of variants, fill a slot; then queries go in parts.
        pairs = int(size.sum())
        most_each = self.fullest if PAIR_BYTES * pairs > budget(slot.device) else 0
        found = [
            self._compare(queries, part.start, first[part], size[part])
            for part in split(len(slot), PAIR_BYTES * most_each, budget(slot.device))
        ]
        return _joined(found) if found else (slot, slot)

    def _compare(self, queries: Queries, skipped: int, first: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
        query = torch.repeat_interleave(size)
        shift = first - (size.cumsum(0) - size)
        at = shift.index_select(0, query).add_(torch.arange(len(query), device=query.device))
        query += skipped
        differing = self.key.index_select(0, at).bitwise_xor_(queries.key.index_select(0, query))
        unknown = queries.unknown.index_select(0, query)
        if self.ignored:
            other_end = differing & ~queries.mask.index_select(0, query)
            letters = (differing | differing >> 32).bitwise_and_(HALF).bitwise_or_(unknown)
            excess = (letters & (letters - 1)).bitwise_or_(other_end)  # the lowest differing letter is forgiven
        else:
            excess = differing.bitwise_or_(unknown)
        fitting = zeros_at(excess)
        return query.index_select(0, fitting), self.entry.index_select(0, at.index_select(0, fitting))


def _slot(key: Tensor, bits: int) -> Tensor:
    mixed = (key ^ key >> 29).mul_(_HASH)
    return mixed.bitwise_right_shift_(64 - bits).bitwise_and_((1 << bits) - 1)


def _joined(pairs: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    queries, entries = zip(*pairs, strict=True)
    return pairs[0] if len(pairs) == 1 else (torch.cat(queries), torch.cat(entries))


class GuideIndex:
    """The ``guides`` (guides, up to 31 letters padded with 0) on both strands, for 0 or 1 ``mismatches``."""

    def __init__(self, guides: Tensor, mismatches: int = 1) -> None:
        self.count, self.device = len(guides), guides.device
        both_strands = widened(torch.cat([guides, reverse_complement(guides)]), WINDOW)[:, :WINDOW].contiguous()
        length = (both_strands != 0).sum(1)
        reverse = torch.arange(2 * self.count, device=self.device) >= self.count
        entries = Queries.of(both_strands, letter_mask(length), end_mark(length, reverse))
        self.lengths: list[int] = length.unique().tolist()
        self._whole = _Table.of(entries, ignored=0)
        # One mismatch leaves either the even or the odd letters intact. Unlike halves, they share no constant start.
        self._halves = [_Table.of(entries, ignored) for ignored in (_EVEN_LETTERS, ~_EVEN_LETTERS) if mismatches]

    @property
    def allows_mismatch(self) -> bool:
        """Whether :meth:`near` can be asked."""
        return bool(self._halves)

    def exact(self, queries: Queries) -> tuple[Tensor, Tensor]:
        """Every pair of a query and a guide that it equals."""
        query, entry = self._whole.find(queries)
        return query, self._guide(entry)

    def near(self, queries: Queries) -> tuple[Tensor, Tensor]:
        """Every pair of a query and a guide within one mismatch. A pair may come twice."""
        query, entry = _joined([table.find(queries) for table in self._halves])
        return query, self._guide(entry)

    def _guide(self, entry: Tensor) -> Tensor:
        return entry.sub_((entry >= self.count) * self.count)

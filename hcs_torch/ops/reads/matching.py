"""Giving each read of a block its guide."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.blocks import budget, split
from hcs_torch.ops.reads.index import GuideIndex, Queries
from hcs_torch.ops.reads.packing import HALF, WINDOW, end_mark, letter_mask, widened
from hcs_torch.ops.sort import zeros_at

UNMAPPED, AMBIGUOUS = -1, -2  # in place of a guide
FLANK = 8  # the most letters on each side of a guide that are compared
LETTERS_PER_FLANK_ERROR = 5  # a flank with more errors than one in five letters is taken for other sequence
QUERY_BYTES = 300  # of temporaries, for one place in one read

_UPPER_CASE = 0xDF
_CUT_SHORT = 64  # stands for the flank errors of a place that runs past the read's end, or is refused
_MISMATCH, _FLANK_ERROR = 1 << 16, 1 << 8  # what each adds to a match's penalty; a shorter guide adds less
_NO_MATCH = 1 << 24


@dataclass(frozen=True, kw_only=True)
class Cassette:
    """Where guides lie in reads, on one strand. Flanks are as they are read; N is a letter that varies."""

    offsets: tuple[int, ...]  # the letters before the guide, for each stagger
    reverse: bool = False  # whether reads hold the guide's reverse complement
    before: str = ""
    after: str = ""
    is_strict: bool = False  # whether a read is refused if most of its flanks' letters are wrong

    @property
    def flank_letters(self) -> int:
        """How many letters of the flanks are constant."""
        return len((self.before + self.after).replace("N", ""))


class Matches(NamedTuple):
    """The guide of each read."""

    guide: Tensor  # (reads,) its row in the library, or UNMAPPED (-1), or AMBIGUOUS (-2) if two fit equally well
    exact: Tensor  # (reads,) whether the read has a guide, without a mismatch


class Sightings(NamedTuple):
    """Exact copies of guides in reads."""

    read: Tensor
    guide: Tensor
    offset: Tensor
    length: Tensor
    reverse: Tensor


class Matcher:
    """Matches reads to the guides of ``index`` at the places that ``cassettes`` allow.

    The flanks narrow the places down to those within one error of the best; a read with no recognisable flank is
    tried at all of them, but for those of a strict cassette where most flank letters are wrong. Then an exact match
    wins, next the better flank, next the longer guide.
    """

    def __init__(self, index: GuideIndex, cassettes: Sequence[Cassette]) -> None:
        self.index, self.cassettes = index, cassettes
        places = [
            (offset, length, cassette.reverse)
            for cassette in cassettes
            for offset, length in product(cassette.offsets, index.lengths)
        ]
        self.offset, self.length, self.reverse = torch.tensor(places, device=index.device).T.contiguous()
        self.mask, self.mark = letter_mask(self.length), end_mark(self.length, self.reverse)
        self.width = max(max(offset + WINDOW, offset + length + FLANK) for offset, length, _ in places)
        self.tolerated = min(cassette.flank_letters for cassette in cassettes) // LETTERS_PER_FLANK_ERROR
        self._compares_flanks = len(places) > 1 or cassettes[0].is_strict
        self._flanks = [_Flanks(cassette, index.lengths, index.device) for cassette in cassettes]

    def match(self, reads: Tensor) -> Matches:
        """Match ``reads`` (reads, letters padded with 0), of which the first :attr:`width` letters matter."""
        reads = widened(reads, self.width)
        # Where flanks tell the places apart, a read is looked up at one or two of them.
        places = len(self.offset) if self.tolerated == 0 else 1 + len(self.offset) // 8
        blocks = split(len(reads), QUERY_BYTES * places, budget(reads.device)) or [slice(0)]
        guide, exact = zip(*(self._match_block(reads[block]) for block in blocks), strict=True)
        return Matches(guide=torch.cat(guide), exact=torch.cat(exact))

    def flank_errors(self, reads: Tensor) -> Tensor:
        """The mismatches (places, reads) of each place's flanks; many more if the read ends within its guide."""
        reads = widened(reads, self.width)
        return torch.cat([flanks.errors(reads) for flanks in self._flanks])

    def queries(self, reads: Tensor, read: Tensor, place: Tensor) -> Queries:
        """What each ``read`` of the contiguous ``reads`` holds at its ``place``."""
        start = self.offset.index_select(0, place).add_(read, alpha=reads.shape[1])
        windows = reads.view(-1).unfold(0, WINDOW, 1).index_select(0, start)
        return Queries.of(windows, self.mask.index_select(0, place), self.mark.index_select(0, place))

    def _cut_short(self, reads: Tensor) -> Tensor:
        """Stands for :meth:`flank_errors` where there is one place, so that flanks have nothing to decide."""
        last_letter = reads[:, self.cassettes[0].offsets[0] + self.index.lengths[0] - 1]
        return (1 - last_letter.clamp(max=1))[None] * _CUT_SHORT

    def _match_block(self, reads: Tensor) -> Matches:
        count = len(reads)
        if not count:
            return Matches(guide=self.offset[:0], exact=self.offset[:0].bool())
        errors = self.flank_errors(reads) if self._compares_flanks else self._cut_short(reads)
        fewest = errors.amin(0)
        allowed = (fewest + 1).masked_fill_(fewest > self.tolerated, _CUT_SHORT - 1)
        candidate = zeros_at(torch.maximum(errors, allowed).sub_(allowed).view(-1))
        place = candidate.div(count, rounding_mode="trunc")
        read = candidate.sub(place, alpha=count)
        penalty = errors.view(-1).index_select(0, candidate).long().mul_(_FLANK_ERROR)
        penalty += WINDOW - self.length.index_select(0, place)
        queries = self.queries(reads, read, place)

        best = _BestGuides(count, reads.device)
        found, guide = self.index.exact(queries)
        best.offer(read.index_select(0, found), guide, penalty.index_select(0, found))
        if self.index.allows_mismatch:
            unsolved = zeros_at(best.penalty().sub_(_NO_MATCH).index_select(0, read))
            found, guide = self.index.near(queries.take(unsolved))
            found = unsolved.index_select(0, found)
            best.offer(read.index_select(0, found), guide, penalty.index_select(0, found).add_(_MISMATCH))
        return best.matches()


class _Flanks:
    """Counts the errors in one cassette's flanks, at all its places."""

    def __init__(self, cassette: Cassette, lengths: list[int], device: torch.device) -> None:
        self.cassette, self.lengths = cassette, lengths
        # Every offset between the first and the last is compared, as slices cost less than picking rows.
        self.first, self.span = min(cassette.offsets), max(cassette.offsets) - min(cassette.offsets) + 1
        self.staggers = torch.tensor(cassette.offsets, device=device) - self.first

    def errors(self, reads: Tensor) -> Tensor:
        before, after = self.cassette.before, self.cassette.after
        start, shortest = self.first - len(before), self.lengths[0]
        ends = self.span + self.lengths[-1] - shortest
        leading = _columns(reads, start, self.first + self.span - 1)
        trailing = _columns(reads, self.first + shortest - 1, self.first + shortest + ends + len(after) - 1)
        at_start = _count_errors(leading, before, self.span)
        at_end = _count_errors(trailing[1:], after, ends)
        at_end += (1 - trailing[:ends].clamp(max=1)) * _CUT_SHORT
        by_length = [at_start + at_end[length - shortest :][: self.span] for length in self.lengths]
        errors = torch.stack(by_length, 1).index_select(0, self.staggers).flatten(0, 1)
        if self.cassette.is_strict:
            errors = torch.maximum(errors, (errors > self.cassette.flank_letters // 2).view(torch.uint8) * _CUT_SHORT)
        return errors


def _columns(reads: Tensor, start: int, stop: int) -> Tensor:
    """The letters from ``start``, which may be negative, to ``stop``, in upper case as (positions, reads)."""
    letters = reads.new_zeros(stop - start, len(reads))
    letters[max(-start, 0) :] = reads[:, max(start, 0) : stop].T
    return letters.bitwise_and_(_UPPER_CASE)


def _count_errors(letters: Tensor, flank: str, shifts: int) -> Tensor:
    """The mismatches (shifts, reads) of ``flank`` as it slides along ``letters``. What was not read is no error."""
    errors = letters.new_zeros(shifts, letters.shape[1])
    present = letters.clamp(max=1)
    for position, letter in enumerate(flank):
        if letter != "N":
            rows = slice(position, position + shifts)
            errors += torch.minimum(letters[rows] ^ ord(letter), present[rows])
    return errors


class _BestGuides:
    """For each read, the least penalty so far, with the first and the last guide that have it."""

    def __init__(self, reads: int, device: torch.device) -> None:
        self.first = torch.full((reads,), _NO_MATCH << 32, device=device)
        self.last = self.first | HALF

    def offer(self, read: Tensor, guide: Tensor, penalty: Tensor) -> None:
        ranked = (penalty << 32).bitwise_or_(guide)
        self.first.scatter_reduce_(0, read, ranked, "amin")
        self.last.scatter_reduce_(0, read, ranked ^ HALF, "amin")

    def penalty(self) -> Tensor:
        return self.first >> 32

    def matches(self) -> Matches:
        penalty, tied = self.penalty(), self.first != self.last ^ HALF
        guide = (self.first & HALF).masked_fill_(tied, AMBIGUOUS).masked_fill_(penalty == _NO_MATCH, UNMAPPED)
        return Matches(guide=guide, exact=(penalty < _MISMATCH) & ~tied)


def find_guides(index: GuideIndex, reads: Tensor, *, near: bool = False) -> Sightings:
    """Every exact copy of a guide, anywhere in ``reads`` (reads, letters padded with 0) and on either strand.

    With ``near``, one mismatch is allowed if the ``index`` allows it.
    """
    look_up = index.near if near and index.allows_mismatch else index.exact
    offsets = tuple(range(max(reads.shape[1] - index.lengths[0], 0) + 1))
    anywhere = Matcher(index, [Cassette(offsets=offsets, reverse=reverse) for reverse in (False, True)])
    reads, places = widened(reads, anywhere.width), len(anywhere.offset)
    found = [anywhere.offset.new_empty(3, 0)]
    for block in split(len(reads), QUERY_BYTES * places, budget(reads.device)):
        read = torch.arange(block.start, block.stop, device=reads.device).repeat_interleave(places)
        place = torch.arange(places, device=reads.device).repeat(block.stop - block.start)
        query, guide = look_up(anywhere.queries(reads, read, place))
        found.append(torch.stack([read[query], guide, place[query]]))
    read, guide, place = torch.cat(found, 1)
    return Sightings(
        read=read,
        guide=guide,
        offset=anywhere.offset[place],
        length=anywhere.length[place],
        reverse=anywhere.reverse[place].bool(),
    )

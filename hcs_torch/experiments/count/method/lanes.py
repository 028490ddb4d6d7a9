"""Counting one lane: survey its first reads, match all of them, and make sure that no place was missed."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd
import torch

from hcs_torch.experiments.count.method.cycles import failed_cycles, guesses
from hcs_torch.experiments.count.method.library import SWAPPED, LibraryIndex
from hcs_torch.experiments.count.method.reads import Fragments, Lane, ReadBlock, joined
from hcs_torch.experiments.count.method.strangers import strangers
from hcs_torch.experiments.count.method.survey import (
    PLACE,
    Plan,
    at_sites,
    places,
    plan_of,
    sight_guides,
    strict_cassettes,
)
from hcs_torch.ops.reads.matching import AMBIGUOUS, FLANK, UNMAPPED, Cassette, Matcher, Matches
from hcs_torch.progress import Advance

SURVEYED = 4000  # reads; a stagger with one read in a thousand is nearly always among them
KEPT_UNMAPPED = 1500  # a random sample of the unmapped reads is kept, of up to twice this size
KEPT_SEQUENCES = 100  # the commonest of them
WORTH_RECOUNTING = 0.0005  # the share of a lane's reads that places which the survey missed must hold
SHOWN_LETTERS = 50  # of an unmapped read in which no flank shows where the guide would be

Failed = dict[int, list[int]]  # each mate's failed cycles


@dataclass(frozen=True, kw_only=True)
class LaneTally:
    """What became of a lane's reads."""

    plan: Plan
    failed: Failed
    strangers: dict[int, int]  # by construct: reads that are one letter from it, and were not counted
    reads: int
    mapped: int
    exact: int
    ambiguous: int
    swapped: int
    unmapped_sequences: pd.Series  # the reads that each stands for, estimated from a sample


@dataclass(frozen=True)
class _Pass:
    bins: np.ndarray  # the reads of each construct, followed by the swapped, ambiguous and unmapped ones
    exact: np.ndarray  # of each construct
    unmapped: Fragments  # a sample


def count_lane(lane: Lane, index: LibraryIndex, seed: int, advance: Advance) -> tuple[np.ndarray, LaneTally]:
    """The reads of each construct in ``lane``, and what became of the others."""
    mates = range(len(lane.files))
    first = _first_reads(lane)
    failed = {mate: failed_cycles(reads, index) for mate, reads in first.items()}
    early = sight_guides(first, index, failed=failed)
    plan = plan_of(at_sites(early.assign(weight=1.0), index))
    # A mate without guides, as R2 often is, need not be unpacked.
    used = {mate: failed[mate] for mate in sorted({source.mate for source in plan} or mates)}
    advance(sum(lane.sizes[mate] for mate in mates if mate not in used))
    done = _count(lane, used, plan, index, seed, advance)
    if wider := _wider_plan(plan, early, done, index):
        plan, done = wider, _count(lane, used, wider, index, seed, lambda amount: advance(0))
    foreign = strangers(done.bins[:SWAPPED], done.exact)
    counts = done.bins[:SWAPPED] - foreign
    return counts, LaneTally(
        plan=plan,
        failed=failed,
        strangers={at: int(foreign[at]) for at in np.flatnonzero(foreign).tolist()},
        reads=int(done.bins.sum()),
        mapped=int(counts.sum()),
        exact=int(done.exact.sum()),
        ambiguous=int(done.bins[AMBIGUOUS]),
        swapped=int(done.bins[SWAPPED]),
        unmapped_sequences=_unmapped_sequences(done, plan, index),
    )


def _first_reads(lane: Lane) -> Fragments:
    mates, first, missing = range(len(lane.files)), [], SURVEYED
    with closing(lane.blocks(mates, lambda amount: None)) as blocks:
        for fragments in blocks:
            first.append({mate: ReadBlock.of(block[:missing].letters()) for mate, block in fragments.items()})
            missing -= len(first[-1][0])
            if not missing:
                break
    return {mate: joined([fragments[mate] for fragments in first]) for mate in mates}


def _count(lane: Lane, failed: Failed, plan: Plan, index: LibraryIndex, seed: int, advance: Advance) -> _Pass:
    """One pass over the mates that ``failed`` lists."""
    mates = list(failed)
    matchers = {source: _matcher(index, cassettes) for source, cassettes in plan.items()}
    bins = torch.zeros(index.constructs - SWAPPED, dtype=torch.int64, device=index.device)
    exact, unmapped = torch.zeros_like(bins), _Sample(mates, seed)
    with closing(lane.blocks(mates, advance)) as blocks:
        for fragments in blocks:
            count = len(fragments[mates[0]])
            by_site: list[list[Matches]] = [[] for _ in range(index.sites)]
            for source, matcher in matchers.items():
                for letters in guesses(fragments[source.mate].letters(matcher.width), failed[source.mate]):
                    by_site[source.site].append(matcher.match(torch.as_tensor(letters, device=index.device)))
            sites = [_best_of(found) if found else _nothing(count, index.device) for found in by_site]
            construct = index.construct(*(site.guide for site in sites))
            # Counted from the end, the codes of reads without a construct are their bins.
            bin_of = construct + (construct < 0) * len(bins)
            bins.scatter_add_(0, bin_of, torch.ones_like(construct))
            exact.scatter_add_(0, bin_of, reduce(torch.logical_and, (site.exact for site in sites)).long())
            unmapped.add(fragments, np.flatnonzero((construct == UNMAPPED).cpu().numpy()))
    return _Pass(bins=bins.cpu().numpy(), exact=exact[:SWAPPED].cpu().numpy(), unmapped=unmapped.fragments())


def _matcher(index: LibraryIndex, cassettes: Sequence[Cassette]) -> Matcher:
    """A guide's offset may depend on the first guide's length or, in a turned read, on its own.

    A rare length would then be missed by the survey, so nearby offsets are tried too where flanks can tell them apart.
    """
    reach = index.guides.lengths[-1] - index.guides.lengths[0]

    def widened(cassette: Cassette) -> Cassette:
        if not (cassette.reverse or index.sites == 2) or cassette.flank_letters < FLANK:
            return cassette
        nearby = {offset + shift for offset in cassette.offsets for shift in range(-min(reach, offset), reach + 1)}
        return replace(cassette, offsets=tuple(sorted(nearby)))

    return Matcher(index.guides, [*map(widened, cassettes)])


def _nothing(count: int, device: torch.device) -> Matches:
    guide = torch.full((count,), UNMAPPED, device=device)
    return Matches(guide=guide, exact=guide >= 0)


def _best_of(readings: list[Matches]) -> Matches:
    """One guide from several readings of each fragment: by its mates, or with guesses for its failed cycles.

    An exact match wins, and a tie of two guides is none.
    """
    if len(readings) == 1:
        return readings[0]
    guides, exact = (torch.stack(parts) for parts in zip(*readings, strict=True))
    is_exact = exact.any(0)
    is_best = (exact == is_exact) & (guides != UNMAPPED)
    lowest = guides.where(is_best, guides.amax(0)).amin(0)
    tied = (is_best & (guides != lowest)).any(0)
    return Matches(guide=lowest.masked_fill_(tied, AMBIGUOUS), exact=is_exact & ~tied)


class _Sample:
    """A random sample of a stream of fragments: each is kept with one probability, which halves as the sample fills."""

    def __init__(self, mates: Sequence[int], seed: int) -> None:
        self.random, self.share, self.size = np.random.default_rng(seed), 1.0, 0
        self.kept: dict[int, list[ReadBlock]] = {mate: [] for mate in mates}

    def add(self, fragments: Fragments, rows: np.ndarray) -> None:
        rows = rows[self.random.random(len(rows)) < self.share]
        if not len(rows):
            return
        for mate, blocks in self.kept.items():
            blocks.append(ReadBlock.of(fragments[mate][rows].letters()))
        self.size += len(rows)
        while self.size > 2 * KEPT_UNMAPPED:
            stays = np.flatnonzero(self.random.random(self.size) < 0.5)
            self.kept = {mate: [block[stays]] for mate, block in self.fragments().items()}
            self.share, self.size = self.share / 2, len(stays)

    def fragments(self) -> Fragments:
        return {mate: joined(blocks) for mate, blocks in self.kept.items()}


def _wider_plan(plan: Plan, early: pd.DataFrame, done: _Pass, index: LibraryIndex) -> Plan | None:
    """A plan with the places that only the unmapped reads show, as in a file of several runs, if they matter."""
    reads, unmapped = done.bins.sum(), done.bins[UNMAPPED]
    if unmapped <= WORTH_RECOUNTING * reads:
        return None
    late = sight_guides(done.unmapped, index, near=True)  # a failed cycle leaves no exact guide at some staggers
    late = late.assign(read=late["read"] + SURVEYED, weight=unmapped / len(next(iter(done.unmapped.values()))))
    if late["weight"].sum() <= WORTH_RECOUNTING * reads:
        return None
    early = early[early["mate"].isin(done.unmapped.keys())]
    early = early.assign(weight=max(reads - unmapped, 1) / min(reads, SURVEYED))
    sightings = at_sites(pd.concat([early, late], ignore_index=True), index)
    wider = plan_of(sightings)
    if strict_cassettes(plan) - strict_cassettes(wider):  # a second vector comes late
        return wider
    new_places = places(wider) - places(plan)
    gained = sum(weight for place, weight in sightings.groupby(PLACE)["weight"].sum().items() if place in new_places)
    return wider if gained > WORTH_RECOUNTING * reads else None


def _unmapped_sequences(done: _Pass, plan: Plan, index: LibraryIndex) -> pd.Series:
    """What the sampled unmapped reads hold in place of a guide or, if no flank shows that place, at their start."""
    sample = next(iter(done.unmapped.values()))
    if not len(sample):
        return pd.Series(dtype=float)
    sequences = _text(sample, np.zeros(len(sample), int), SHOWN_LETTERS)
    for source, cassettes in reversed(plan.items()):
        block, matcher = done.unmapped[source.mate], _matcher(index, cassettes)
        letters = torch.as_tensor(block.letters(matcher.width), device=index.device)
        errors, place = matcher.flank_errors(letters).min(0)
        is_missing = (errors <= matcher.tolerated) & (matcher.match(letters).guide == UNMAPPED)
        if matcher.tolerated or len(matcher.offset) == 1:
            in_place = _text(block, matcher.offset[place].cpu().numpy(), matcher.length[place].cpu().numpy())
            sequences = np.where(is_missing.cpu().numpy(), in_place, sequences)
    distinct, times = np.unique(sequences, return_counts=True)
    commonest = np.argsort(-times, kind="stable")[:KEPT_SEQUENCES]
    names = [sequence.decode("ascii", "replace") for sequence in distinct[commonest]]
    return pd.Series(times[commonest] * (done.bins[UNMAPPED] / len(sample)), names)


def _text(block: ReadBlock, offset: np.ndarray, length: np.ndarray | int) -> np.ndarray:
    """A stretch of each read, as bytes in upper case."""
    stretch = ReadBlock(text=block.text, start=block.start + offset, length=np.clip(block.length - offset, 0, length))
    letters = stretch.letters()
    letters[letters >= ord("a")] -= ord("a") - ord("A")
    return letters.view(f"S{letters.shape[1]}")[:, 0]

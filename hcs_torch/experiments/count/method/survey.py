"""Learning from a few thousand reads where the guides lie: the mate, strand, staggers and constant flanks."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from hcs_torch.experiments.count.method.cycles import guesses
from hcs_torch.experiments.count.method.library import LibraryIndex
from hcs_torch.experiments.count.method.reads import Fragments
from hcs_torch.ops.reads.matching import FLANK, Cassette, find_guides

CONSTANT = 0.7  # the share of guides beside which a letter must stand to count as flank; chance is a quarter
RARE = 0.005  # a strand with a smaller share of the sightings is noise, and so is an offset, unless its flanks fit
TELLING_FLANK = 4  # letters; so many fit by chance in under one read in 200
FEWEST_GUIDES = 3  # in other flanks, for a second vector; one or two are guides that happen to match an adapter
CLEARLY_MORE = 1.2  # how many times as many pairs another arrangement must explain to replace the usual one

PLACE = ["site", "mate", "reverse", "offset"]
_BEFORE = [f"before{position}" for position in range(FLANK)]
_AFTER = [f"after{position}" for position in range(FLANK)]
_BASES = np.frombuffer(b"ACGT", np.uint8)


class Source(NamedTuple):
    """A guide of a construct, and a mate that reads it."""

    site: int
    mate: int


Plan = dict[Source, list[Cassette]]


def sight_guides(
    fragments: Fragments, index: LibraryIndex, *, near: bool = False, failed: Mapping[int, list[int]] | None = None
) -> pd.DataFrame:
    """A row for each exact, or ``near``, copy of a guide in ``fragments``, with its place and the letters beside it."""
    tables = []
    readings = (
        (mate, letters)
        for mate, block in fragments.items()
        for letters in guesses(block.letters(), failed[mate] if failed else ())
    )
    for mate, letters in readings:
        found = find_guides(index.guides, torch.as_tensor(letters, device=index.device), near=near)
        columns = {name: part.cpu().numpy() for name, part in found._asdict().items()}
        padded = np.pad(letters & 0xDF, ((0, 0), (FLANK, FLANK)))  # in upper case
        read, around = columns["read"][:, None], columns["offset"][:, None] + np.arange(FLANK)
        flanks = np.hstack([padded[read, around], padded[read, around + FLANK + columns["length"][:, None]]])
        tables.append(pd.DataFrame({**columns, "mate": mate, **dict(zip(_BEFORE + _AFTER, flanks.T, strict=True))}))
    return pd.concat(tables).drop_duplicates(["mate", "read", "guide", "offset", "reverse"], ignore_index=True)


def at_sites(sightings: pd.DataFrame, index: LibraryIndex) -> pd.DataFrame:
    """Those ``sightings`` that show where a construct's guides lie, each with its site."""
    if index.sites == 2:
        return _paired_sites(sightings, index)
    by_read = ["read", "mate"]
    longest = sightings[sightings["length"] == sightings.groupby(by_read)["length"].transform("max")]
    alone = longest.drop_duplicates(by_read, keep=False)
    sure = alone if len(alone) else longest
    # Of two overlapping guides in a read, only the flanks can tell the real one, so neither has any weight.
    return pd.concat([sure, sightings.drop(sure.index).assign(weight=0.0)]).assign(site=0)


def _paired_sites(sightings: pd.DataFrame, index: LibraryIndex) -> pd.DataFrame:
    """Take the arrangement of two guides that explains most pairs of the library.

    A library with every pair in both orders cannot tell, so the usual one leads: the first guide is that of R1, or
    the one upstream in a single read.
    """
    ordered = sightings.sort_values(["read", "offset", "length"], ascending=[True, True, False])
    mates = [table for _, table in ordered.groupby("mate")]
    arrangements = []
    if len(mates) == 2:
        arrangements.append(_same_reads(*(table.drop_duplicates("read") for table in mates)))
    for table in mates:
        left, right = table.drop_duplicates("read"), table.drop_duplicates("read", keep="last")
        apart = (left["offset"] + left["length"]).to_numpy() <= right["offset"].to_numpy()
        backwards = left["reverse"].to_numpy() & right["reverse"].to_numpy()
        upstream = pd.concat([left[apart & ~backwards], right[apart & backwards]])
        arrangements.append((upstream, pd.concat([right[apart & ~backwards], left[apart & backwards]])))

    best = sightings[:0].assign(site=0)
    for first, second in (order for pair in arrangements for order in (pair, pair[::-1])):
        guides = (torch.tensor(table["guide"].to_numpy(), device=index.device) for table in (first, second))
        in_library = (index.construct(*guides) >= 0).cpu().numpy()
        if 2 * in_library.sum() > CLEARLY_MORE * len(best):
            best = pd.concat([first[in_library].assign(site=0), second[in_library].assign(site=1)], ignore_index=True)
    return best


def _same_reads(first: pd.DataFrame, second: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    return first[first["read"].isin(second["read"])], second[second["read"].isin(first["read"])]


def plan_of(sightings: pd.DataFrame) -> Plan:
    """The cassettes that ``sightings`` show. Each has a site, and a weight: the reads that it stands for."""
    plan: Plan = {}
    totals = sightings.groupby("site")["weight"].sum()
    for (site, mate, reverse), table in sightings.groupby(PLACE[:3]):
        least = RARE * totals[site]
        if table["weight"].sum() >= least and (cassette := _cassette(table, bool(reverse), least)).offsets:
            plan.setdefault(Source(site=int(site), mate=int(mate)), []).append(cassette)
    return plan


def _cassette(sightings: pd.DataFrame, reverse: bool, least_weight: float) -> Cassette:
    letters, weight = sightings[_BEFORE + _AFTER].to_numpy(), sightings["weight"].to_numpy()
    # A guide that has taken over the sample votes once, or letters that go with that guide would look constant.
    voters = ~sightings.duplicated(["guide", "offset"]).to_numpy()
    votes = np.tensordot(weight[voters], letters[voters, :, None] == _BASES, axes=1)
    is_constant = votes.max(1) > CONSTANT * votes.sum(1)
    flank = np.where(is_constant, _BASES[votes.argmax(1)], np.uint8(ord("N")))

    compared = is_constant & (letters != 0)
    flanks_fit = ((letters == flank) | ~compared).all(1) & (compared.sum(1) >= TELLING_FLANK)
    is_astray = ((letters != flank) & compared).sum(1) > is_constant.sum() // 2
    is_strict = is_constant.sum() >= FLANK and sightings["guide"][is_astray & (weight > 0)].nunique() < FEWEST_GUIDES
    offset, weight = sightings["offset"].to_numpy(), weight * ~(is_astray & is_strict)
    is_stagger = (np.bincount(offset, weight) >= least_weight) | (np.bincount(offset, flanks_fit) > 0)
    text = flank.tobytes().decode()
    return Cassette(
        offsets=tuple(np.flatnonzero(is_stagger).tolist()),
        reverse=reverse,
        before=text[:FLANK].lstrip("N"),
        after=text[FLANK:].rstrip("N"),
        is_strict=bool(is_strict),
    )


def strict_cassettes(plan: Plan) -> set[tuple[Source, bool]]:
    """The source and strand of each cassette that refuses reads with other flanks."""
    return {(source, one.reverse) for source, cassettes in plan.items() for one in cassettes if one.is_strict}


def places(plan: Plan) -> set[tuple[int, int, bool, int]]:
    """Every :data:`PLACE` at which ``plan`` looks."""
    return {
        (*source, cassette.reverse, offset)
        for source, cassettes in plan.items()
        for cassette in cassettes
        for offset in cassette.offsets
    }

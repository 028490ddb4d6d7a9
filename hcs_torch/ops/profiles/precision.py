"""Mean average precision as copairs defines it (Kalinin et al. 2025), without listing any pair.

A query ranks its candidates by cosine. Its average precision needs only the ranks of the positives among them. A
positive loses a tie, so that profiles which are all the same find nothing.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.products import inner
from hcs_torch.ops.profiles.similarity import group_means
from hcs_torch.ops.segments import padded_members
from hcs_torch.ops.sort import sort

ROUNDING = 8  # units in the last place, by which the cosine of two equal profiles may miss 1
PANEL_TREATMENTS = 1500  # among which random sets of compounds are drawn; their ranks are held as a square
MOST_DRAWS, FEWEST_DRAWS, DRAWN_RANKS = 20_000, 500, 4_000_000  # larger sets cost more, and are drawn less often
MOST_QUERIES = 24  # of a random set; fewer than all only widen the null


def replicate_precision(unit: Tensor, treatment: Tensor, control: Tensor) -> Tensor:
    """Each well's average precision in finding its replicates among all ``control`` wells.

    ``unit`` (wells, features) has rows of length 1. A well of ``treatment`` -1, or without a replicate, gets NaN.

    >>> unit = torch.tensor([[1.0, 0], [0.6, 0.8], [0, 1]])
    >>> replicate_precision(unit, torch.tensor([0, 0, -1]), torch.tensor([False, False, True]))
    tensor([1.0000, 0.5000,    nan], dtype=torch.float64)
    """
    controls = unit[control]
    precision = torch.full((len(unit),), torch.nan, dtype=torch.float64, device=unit.device)
    size = torch.bincount(treatment + 1)[treatment + 1].where(treatment >= 0, 0)
    order = (size * len(unit) + treatment).argsort(stable=True)
    sizes, counts = size[order].unique_consecutive(return_counts=True)
    for replicates, wells in zip(sizes.tolist(), order.split(counts.tolist()), strict=True):
        if replicates > 1:  # the treatments of one size are one batch
            precision[wells] = _precision_of_groups(unit, wells.view(-1, replicates), controls)
    return precision


def _precision_of_groups(unit: Tensor, members: Tensor, controls: Tensor) -> Tensor:
    """The average precision of each of ``members`` (treatments, replicates), flattened."""
    replicates = members.shape[1]
    found = torch.arange(1, replicates, device=unit.device)
    others = ~torch.eye(replicates, dtype=torch.bool, device=unit.device)

    def score(block: slice) -> Tensor:
        wells = unit.index_select(0, members[block].flatten())
        grouped = wells.view(-1, replicates, wells.shape[1])
        falling = sort((grouped @ grouped.mT).where(others, -torch.inf)).flip(2)[..., :-1].flatten(0, 1)
        ranks = found + _count_reaching(inner(wells, controls), falling)
        return (found.double() / ranks).mean(1)

    bytes_each = replicates * (8 * len(controls) + 4 * unit.shape[1] + 40 * replicates)
    return torch.cat(in_blocks(score, len(members), bytes_each, unit.device, "Ranking replicates"))


def _count_reaching(values: Tensor, thresholds: Tensor) -> Tensor:
    """How many of each row's ``values`` (rows, n) reach each of its ``thresholds`` (rows, k)."""
    thresholds = thresholds.clamp(max=1 - ROUNDING * torch.finfo(values.dtype).eps)
    return values.shape[1] - torch.searchsorted(sort(values), thresholds.contiguous())


class MechanismScores(NamedTuple):
    """For each mechanism; NaN for one that a single compound has."""

    mean_precision: Tensor
    p: Tensor


def mechanism_precision(
    unit: Tensor, compound: Tensor, member: Tensor, mechanism: Tensor, seed: int
) -> MechanismScores:
    """How well the treatments of each mechanism find those of its other compounds, among all other compounds'.

    ``unit`` (treatments, features) has rows of length 1, and ``compound`` (treatments,) counts from 0. The treatment
    ``member[i]`` has the ``mechanism[i]``; it may have several. p is the share of random sets of as many compounds,
    each with all its doses, that do as well: the doses of a compound are alike, and so no independent evidence.
    """
    mechanisms = int(mechanism.max()) + 1
    lists = padded_members(mechanism, mechanisms)
    lists = torch.cat([member, member.new_tensor([len(unit)])])[lists]

    def score(block: slice) -> Tensor:
        return _precision_of_ranks(_ranks(unit, compound, member[block], lists[mechanism[block]]))

    bytes_each = 14 * len(unit) + 48 * lists.shape[1]
    precision = torch.cat(in_blocks(score, len(member), bytes_each, unit.device, "Ranking mechanisms"))
    observed = group_means(precision[:, None], mechanism, mechanisms)[:, 0]
    pairs = (mechanism * len(unit) + compound[member]).unique()
    compounds = torch.bincount(pairs // len(unit), minlength=mechanisms)
    return MechanismScores(observed, _p_of_random_sets(unit, compound, observed, compounds, seed))


def _ranks(unit: Tensor, compound: Tensor, queries: Tensor, targets: Tensor) -> Tensor:
    """The ranks of ``targets`` (queries, n) for each query; infinite for padding, and for the query's own compound."""
    cosines = inner(unit[queries], unit).masked_fill_(compound[queries, None] == compound, -torch.inf)
    reached = cosines.gather(1, targets.clamp(max=len(unit) - 1))
    ranks = _count_reaching(cosines, reached).float()
    return ranks.masked_fill_((targets == len(unit)) | reached.isinf(), torch.inf)


def _precision_of_ranks(ranks: Tensor) -> Tensor:
    """The average precision of positives with these ``ranks`` (..., positives), of which infinite ones are none."""
    found = torch.arange(1, ranks.shape[-1] + 1, device=ranks.device)
    untied = (sort(ranks) - found).flip(-1).cummin(-1).values.flip(-1) + found
    return (found / untied).sum(-1, dtype=torch.float64) / ranks.isfinite().sum(-1)


def _p_of_random_sets(unit: Tensor, compound: Tensor, observed: Tensor, compounds: Tensor, seed: int) -> Tensor:
    rng = np.random.default_rng(seed)
    doses = padded_members(compound, int(compound.max()) + 1)
    panel_size = max(PANEL_TREATMENTS * len(doses) // len(unit), 2 * int(compounds.max()))
    doses = doses[torch.tensor(rng.permutation(len(doses))[:panel_size], device=unit.device)]
    real = doses < len(unit)
    panel = doses[real]
    places = (real.flatten().cumsum(0) - 1).view_as(real).where(real, len(panel))  # of each dose in the panel

    def rank_panel(block: slice) -> Tensor:
        return _ranks(unit, compound, panel[block], panel.expand(len(panel[block]), -1))

    ranks = torch.cat(in_blocks(rank_panel, len(panel), 14 * len(unit) + 24 * len(panel), unit.device, "Ranking"))
    ranks = torch.nn.functional.pad(ranks, (0, 1, 0, 1), value=torch.inf)
    p = torch.full_like(observed, torch.nan)
    for size in compounds[compounds > 1].unique().tolist():  # the mechanisms of one size share their null
        null = sort(_random_sets(ranks, places, size, rng))
        as_good = len(null) - torch.searchsorted(null, observed - 1e-6)
        p = p.where(compounds != size, (as_good + 1).double() / (len(null) + 1))
    return p


def _random_sets(ranks: Tensor, places: Tensor, size: int, rng: np.random.Generator) -> Tensor:
    """The mean average precision of random sets of ``size`` compounds, whose doses are ``places`` in ``ranks``."""
    width = size * places.shape[1]
    draws = int(np.clip(DRAWN_RANKS // (width * min(width, MOST_QUERIES)), FEWEST_DRAWS, MOST_DRAWS))
    per_shuffle = len(places) // size
    shuffles = rng.permuted(np.tile(np.arange(len(places)), (-(-draws // per_shuffle), 1)), axis=1)
    sets = torch.tensor(shuffles[:, : per_shuffle * size].reshape(-1, size), device=ranks.device)
    members = places[sets].mT.flatten(1)  # each compound's first dose, then each one's second
    members = members.gather(1, (members == len(ranks) - 1).int().argsort(dim=1, stable=True))
    members = members[:, : int((members < len(ranks) - 1).sum(1).max())]

    def score(block: slice) -> Tensor:
        drawn = members[block]
        return _precision_of_ranks(ranks[drawn[:, :MOST_QUERIES, None], drawn[:, None]]).nanmean(1)

    return torch.cat(in_blocks(score, len(members), 40 * MOST_QUERIES * width, ranks.device, "Drawing sets"))

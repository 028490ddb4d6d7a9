"""Whether a gene stands out along a set's discriminant: in its reagents, in its replicates, and as a whole."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.reagents import Library
from hcs_torch.arrayed.stage import Plates
from hcs_torch.experiments.mram.method.discriminant import BYTES_PER_VALUE, Profiles, Ranking
from hcs_torch.experiments.mram.method.training import TrainingSets
from hcs_torch.ops.blocks import budget, in_blocks, split
from hcs_torch.ops.plates.hits import Design, treatment_test
from hcs_torch.ops.plates.scale import spread_about_zero
from hcs_torch.ops.segments import Segments, take
from hcs_torch.ops.sort import median

PRIOR_DEGREES = 4  # of freedom: among a handful of features, a gene must stray far to be taken for a restless one


def gene_p_values(
    profiles: Profiles, ranking: Ranking, sets: TrainingSets, chosen: Tensor, plates: Plates, library: Library
) -> Tensor:
    """The p-value (chosen sets, library groups) of each gene, which is the largest of three.

    Its reagents must agree, which rules out an off-target effect. Its replicates must agree, which rules out an
    accident on one plate. And its score must exceed what its other phenotypes would give by chance.
    """
    along = partial(_along_discriminants, ranking, sets, chosen)
    gene = profiles.group[: profiles.samples]
    scores, reagents = along(lambda block: profiles.tempered(block)[:, : profiles.samples], gene), gene.bincount()
    p = _p_of_agreement(scores, gene)

    if copies := _replicates(profiles, plates, library):
        by_copy = along(lambda block: copies.z[block], copies.gene)
        by_copies = _p_of_agreement(by_copy.where(copies.measured, torch.nan), copies.gene)
        lone, replicated = reagents == 1, Segments.of(copies.gene).sum(copies.measured[None].int()) > 1
        # Where one reagent a gene is the rule, replicates are all that can confirm it. The run warns of that.
        p = p.masked_fill(lone & replicated & (2 * lone.sum() > len(lone)), 0).fmax(by_copies * (lone | replicated))

    score = Segments.of(gene).sum(scores) / (reagents + 1)
    score = (score - median(score)[:, None]) / _restlessness(profiles, ranking.difference[chosen])
    return p.fmax(2 * torch.special.ndtr(-(score.abs() / spread_about_zero(score)[:, None]).double()))


class _Replicates(NamedTuple):
    """A gene's n-th replicate is the n-th well of each of its reagents."""

    z: Tensor  # (columns, replicates) their tempered mean; where they have none, that of the gene's other replicates
    gene: Tensor  # (replicates,)
    measured: Tensor  # (replicates,) whether it has any value of its own


def _replicates(profiles: Profiles, plates: Plates, library: Library) -> _Replicates | None:
    """None if no reagent has two wells at one time."""
    wells, times = np.flatnonzero((library.unit >= 0) & (library.unit < profiles.samples)), plates.conditions.index
    keys = pd.DataFrame({"reagent": library.unit[wells], "time": times.get_indexer(plates.wells["condition"])[wells]})
    keys = keys.assign(gene=library.reagents["group"].to_numpy()[keys["reagent"]], nth=keys.groupby([*keys]).cumcount())
    if not keys["nth"].any():
        return None
    device, replicates = profiles.x.device, keys.groupby(["gene", "nth"])
    tensor = partial(torch.tensor, device=device)
    members, gene = Segments.of(tensor(replicates.ngroup().to_numpy())), tensor(replicates["gene"].first().to_numpy())
    well, well_time = tensor(wells), tensor(keys["time"].to_numpy())
    feature, time = library.columns["at"].tolist(), tensor(times.get_indexer(library.columns["condition"]))

    def work(block: slice) -> Tensor:
        z = take(plates.z[feature[block]].to(device), well).where(well_time == time[block, None], torch.nan)
        return members.mean(profiles.temper(z, len(wells)))

    z = torch.cat(in_blocks(work, len(feature), len(wells) * BYTES_PER_VALUE, device, "Comparing replicates"))
    return _Replicates(take(Segments.of(gene).mean(z), gene).where(z.isnan(), z), gene, ~z.isnan().all(0))


def _along_discriminants(
    ranking: Ranking, sets: TrainingSets, chosen: Tensor, z_of: Callable[[slice], Tensor], gene: Tensor
) -> Tensor:
    """The scores (chosen sets, parts) of parts of each ``gene`` (parts,), from ``z_of`` a block of columns.

    A training gene's lie along the discriminant that was fitted without it.
    """
    weights, unit = ranking.weights[chosen], sets.unit[gene]
    at, part = sets.label[chosen][:, unit].nonzero().T
    pair = sets.label.flatten().cumsum(0).view_as(sets.label)[chosen[at], unit[part]] - 1
    along, left_out = weights.new_zeros((len(weights), len(gene))), weights.new_zeros(len(pair))
    for block in split(weights.shape[1], (len(gene) + len(pair)) * BYTES_PER_VALUE, budget(chosen.device)):
        z = z_of(block).nan_to_num()
        along += weights[:, block] @ z
        left_out += (ranking.left_out_weights[pair, block] * z[:, part].T).sum(1)
    along[at, part] = left_out
    return along


def _p_of_agreement(scores: Tensor, gene: Tensor) -> Tensor:
    """The p-value (sets, genes) with which the ``scores`` (sets, parts) of each ``gene`` stand out together."""
    design = Design(torch.arange(len(gene), device=gene.device), gene)
    return treatment_test(scores, design, torch.full_like(scores[:, 0], torch.nan)).log_p.exp()


def _restlessness(profiles: Profiles, difference: Tensor) -> Tensor:
    """How many times further than usual, if further, each gene (sets, groups) lies off each set's direction.

    A gene that moves far in other directions, as a toxic one does, also moves along this one by chance.
    """
    genes, degrees = profiles.x[:, : profiles.genes], len(profiles.x) - 1
    distance = torch.linalg.vecdot(profiles.own_weights[:, : profiles.genes], genes, dim=0)
    weights = profiles.model.weights(difference)
    aside = (distance - (weights @ genes).square() / (weights * difference).sum(1, keepdim=True)).clamp_(min=0)
    ratio = (aside / median(aside)[:, None]).nan_to_num_(1, 1)
    return ((degrees * ratio + PRIOR_DEGREES) / (degrees + PRIOR_DEGREES)).clamp_(min=1).sqrt_()

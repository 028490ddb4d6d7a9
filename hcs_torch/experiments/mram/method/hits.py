"""Whether a gene stands out along a set's discriminant: in its reagents, in its replicates, and as a whole."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.reagents import Library, reagent_means
from hcs_torch.arrayed.stage import Plates
from hcs_torch.experiments.mram.method.discriminant import BYTES_PER_VALUE, Profiles, Ranking
from hcs_torch.experiments.mram.method.training import TrainingSets
from hcs_torch.ops.blocks import budget, split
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

    if copies := _replicates(plates, library, profiles.samples, gene.device):
        by_copy = along(lambda block: profiles.temper(copies.z[block], len(copies.gene)), copies.gene)
        by_copies = _p_of_agreement(by_copy.where(copies.measured, torch.nan), copies.gene)
        lone, replicated = reagents == 1, Segments.of(copies.gene).sum(copies.measured[None].int()) > 1
        # Where one reagent a gene is the rule, replicates are all that can confirm it. The run warns of that.
        p = p.masked_fill(lone & replicated & (2 * lone.sum() > len(lone)), 0).fmax(by_copies * (lone | replicated))

    score = Segments.of(gene).sum(scores) / (reagents + 1)
    score = (score - median(score)[:, None]) / _restlessness(profiles, ranking.difference[chosen])
    return p.fmax(2 * torch.special.ndtr(-(score.abs() / spread_about_zero(score)[:, None]).double()))


class _Replicates(NamedTuple):
    """A gene's n-th replicate is the n-th well of each of its reagents."""

    z: Tensor  # (columns, replicates) their mean; where they have none, that of the gene's other replicates
    gene: Tensor  # (replicates,)
    measured: Tensor  # (replicates,) whether it has any value of its own


def _replicates(plates: Plates, library: Library, samples: int, device: torch.device) -> _Replicates | None:
    wells = np.flatnonzero((library.unit >= 0) & (library.unit < samples))
    keys = pd.DataFrame({"reagent": library.unit[wells], "time": plates.wells["condition"].to_numpy()[wells]})
    keys = keys.assign(gene=library.reagents["group"].to_numpy()[keys["reagent"]], nth=keys.groupby([*keys]).cumcount())
    if not keys["nth"].any():
        return None
    replicates, unit = keys.groupby(["gene", "nth"]), np.full_like(library.unit, -1)
    unit[wells], listed = replicates.ngroup(), replicates.size().reset_index()
    z = reagent_means(plates, replace(library, unit=unit, reagents=listed), device)
    gene, missing = torch.tensor(listed["gene"].to_numpy(), device=device), z.isnan()
    return _Replicates(take(Segments.of(gene).mean(z), gene).where(missing, z), gene, ~missing.all(0))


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

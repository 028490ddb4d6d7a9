"""Statistics of ranked lists."""

from typing import Literal, get_args

import torch
from torch import Tensor

from hcs_torch.errors import InputError
from hcs_torch.functional.arguments import Tensors, one_of, shuffled_places, whole_number
from hcs_torch.ops import multiple_testing
from hcs_torch.ops.device import full_precision
from hcs_torch.ops.ranking import driger as directional
from hcs_torch.ops.ranking.driger import Enrichment, Weighting
from hcs_torch.ops.ranking.gsea import FEWEST_COUNTED, RankTest, rank_test
from hcs_torch.ops.sort import argsort

Adjustment = Literal["bh", "by", "bonferroni", "holm", "hochberg", "hommel"]


@full_precision()
def driger(
    values: Tensor, gene: Tensor, *, weighting: Weighting = "rank", draws: int = 10_000, seed: int = 0
) -> Enrichment:
    """Directional RIGER (Rameseder et al. 2015): how consistently each gene's reagents lie at one end of each feature.

    The raw score is the higher peak of a Kolmogorov-Smirnov running sum over the ranked reagents, walked from the top
    (positive) and from the bottom (negative). The normalised one divides it by its mean size among random genes of as
    many reagents, so that genes of any size compare.

    Args:
        values: (features, reagents), with NaN where one is missing.
        gene: (reagents,) each reagent's gene, numbered from 0.
        weighting: what a reagent weighs in the sum: its "rank", one "unit", or the size of its "score". "smooth"
            takes unit weights and the difference of the two peaks.
        draws: random genes of each size.
        seed: of those draws.

    Returns:
        ``raw`` and ``normalised``, each (features, genes); NaN for a gene without a value.

    >>> values = torch.tensor([[9.0, 8.0, 5.0, 4.0, 1.0, 0.0]])
    >>> driger(values, torch.tensor([0, 0, 1, 1, 2, 2])).raw
    tensor([[ 1.,  0., -1.]])
    """
    given = Tensors()
    values = given.reals("values", values, "features reagents", missing=True)
    present, group = given.integers("gene", gene, "reagents").unique(return_inverse=True)
    one_of("weighting", weighting, get_args(Weighting))
    draws, seed = whole_number("draws", draws, 2), whole_number("seed", seed, 0)

    scores = directional.driger(values, group, weighting=weighting, draws=draws, seed=seed)
    absent = values.new_full((len(values), int(present[-1]) + 1), torch.nan)
    return Enrichment(
        raw=absent.index_copy(1, present, scores.raw), normalised=absent.index_copy(1, present, scores.normalised)
    )


@full_precision()
def enrichment(scores: Tensor, gene_sets: Tensor, *, permutations: int = 1000, seed: int = 0) -> RankTest:
    """Whether each gene set gathers at an end of each ranking, by preranked GSEA (Subramanian et al. 2005).

    A gene weighs the size of its score in the running sum. Tied genes are put in a random order.

    Args:
        scores: (rankings, genes), the highest first; NaN for a gene that a ranking lacks.
        gene_sets: (sets, genes) whether a gene is in a set.
        permutations: random sets of each size. Beyond their reach, p-values come from importance sampling.
        seed: of those sets, and of the order of ties.

    Returns:
        GSEA's ES (``score``), NES (``normalised``) and nominal ``p``, each (rankings, sets). The first two are
        negative for a set at the bottom. All are NaN for a set that holds none or all of a ranking's genes.

    >>> scores = torch.arange(200.0)[None]
    >>> gene_sets = torch.stack([scores[0] >= 190, scores[0] % 20 == 0])
    >>> enrichment(scores, gene_sets).p < 0.001
    tensor([[ True, False]])
    """
    given = Tensors()
    scores = given.reals("scores", scores, "rankings genes", missing=True)
    gene_sets = given.flags("gene_sets", gene_sets, "sets genes")
    permutations, seed = whole_number("permutations", permutations, 2 * FEWEST_COUNTED), whole_number("seed", seed, 0)

    # Genes are often listed set by set, so ties that kept their order would make hits.
    shuffled = shuffled_places(scores.shape[1], seed, scores.device)
    order = shuffled[argsort(scores[:, shuffled], descending=True)]
    ranks = (order.argsort(1) + 1).masked_fill_(scores.isnan(), 0)
    wanted = gene_sets.new_ones((len(scores), len(gene_sets)))
    members, sizes = gene_sets.nonzero()[:, 1], gene_sets.sum(1)
    return rank_test(ranks, members, sizes, wanted, scores, permutations=permutations, seed=seed)


def adjust_p_values(p: Tensor, method: Adjustment = "bh") -> Tensor:
    """Adjust p-values for multiple testing, as R's ``p.adjust`` does.

    Args:
        p: (..., tests), a family along the last axis. NaN stays NaN and is not counted as a test.
        method: the false discovery rate of Benjamini and Hochberg ("bh") or of Benjamini and Yekutieli ("by"), or a
            control of the family-wise error rate.

    >>> adjust_p_values(torch.tensor([0.01, 0.04, 0.03]))
    tensor([0.0300, 0.0400, 0.0400])
    """
    families = p.flatten() if isinstance(p, Tensor) and p.dim() else p
    checked = Tensors().reals("p", families, "tests", missing=True, least=0).view(p.shape)
    if bool((checked > 1).any()):
        raise InputError("p holds values above 1")
    one_of("method", method, get_args(Adjustment))
    return multiple_testing.adjust(checked, method)

"""RIGER and RSA on the same guide effects, and how the three methods' hits compare."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.hitselect.method.library import Library, named
from hcs_torch.experiments.hitselect.method.scores import Scores
from hcs_torch.experiments.hitselect.options import DIRECTIONS
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.pooled.hitselect import ranks_by
from hcs_torch.ops.ranking.auc import hit_metrics
from hcs_torch.ops.ranking.driger import driger
from hcs_torch.ops.ranking.rank_scores import GroupRanks
from hcs_torch.ops.segments import Segments

METHODS = ("hitselect", "riger", "rsa")
RIGER_DRAWS = 2000  # they only set the scale of each number of guides, here to 1%
RSA_BOUNDS = (0.0, math.log(2))  # as Diaz et al. set them: no guide below a ratio of 1 is a hit, and all above 2 are
BYTES_PER_GUIDE = 160  # RSA's float64 and int64 temporaries


def rank_by_all(scores: Scores, library: Library, seed: int) -> Tensor:
    """Each gene's rank (contrasts, directions, methods, genes) by each of ``METHODS``."""
    # Controls get no rank, and a null for their thousands of guides would cost the most: each stands alone.
    count, alone = len(library.genes), library.apart[library.gene] & pd.Index(library.gene).duplicated()
    gene = torch.tensor(np.where(alone, count - 1 + alone.cumsum(), library.gene), device=scores.guide_effect.device)
    segments, effects, listed = Segments.of(gene), scores.guide_effect, scores.fdr[:, 0].isfinite()
    enrichment = driger(effects, gene, weighting="score", draws=RIGER_DRAWS, seed=seed).normalised.nan_to_num_()

    def of_block(block: slice) -> Tensor:
        groups, ranks = GroupRanks(effects[block], segments), []
        for sign in (1, -1):
            most, fewest = (segments.sum(sign * effects[block] > bound) for bound in RSA_BOUNDS)
            rsa = (groups if sign > 0 else groups.mirror()).rsa(fewest, most).nan_to_num_().float()
            ties = -sign * scores.matrix[block]
            ranks += [ranks_by([key[:, :count], ties], listed[block]) for key in (-sign * enrichment[block], rsa)]
        return torch.stack(ranks, 1).unflatten(1, (2, 2)).int()

    blocks = in_blocks(of_block, len(effects), effects.shape[1] * BYTES_PER_GUIDE, effects.device, "RIGER and RSA")
    return torch.cat([scores.rank[:, :, None], torch.cat(blocks)], 2)


def label_genes(library: Library, true: list[str], false: list[str], ledger: Ledger) -> np.ndarray | None:
    """1 for each true gene, 0 for each false one (by default, all the others) and -1 for the rest."""
    if not true:
        if false:
            raise InputError("false_genes is set but true_genes is not; set true_genes too")
        return None
    genes = library.genes.to_series()
    is_true = named(genes, true, "true_genes", "gene", ledger)
    is_false = named(genes, false, "false_genes", "gene", ledger) if false else ~is_true
    if (both := is_true & is_false).any():
        raise InputError(f"true_genes and false_genes both name {some(genes[both])}; take each out of one list")
    if library.apart[is_true].all() or library.apart[is_false].all():
        raise InputError(
            "there is no true gene, or no false one, besides the controls; change true_genes or false_genes"
        )
    return np.where(is_true, 1, np.where(is_false, 0, -1))


def compare(
    ranks: Tensor, scores: Scores, label: np.ndarray | None, contrasts: list[str], top: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The validation of each method of ``ranks``, and the overlap of each pair, in the ``top`` share of the genes."""
    listed = scores.fdr.isfinite()[:, :, None]
    hits = (listed.sum(3, keepdim=True).double() * top).round_().clamp_(min=1)
    called, methods = ranks <= hits, METHODS[: ranks.shape[2]]

    def table(level: str, names: list[str], **columns: Tensor) -> pd.DataFrame:
        index = pd.MultiIndex.from_product([contrasts, DIRECTIONS, names], names=["contrast", "direction", level])
        columns = {"hits": hits[..., 0].long().expand(-1, -1, len(names)), **columns}
        return pd.DataFrame({key: part.flatten().cpu().numpy() for key, part in columns.items()}, index).reset_index()

    measures = {"single_guide": (called & (scores.active_guides[:, :, None] <= 1)).sum(3) / hits[..., 0]}
    if label is not None:
        truth = torch.tensor(label, device=ranks.device).where(listed, -1).expand_as(ranks)
        found = hit_metrics(*(part.flatten(0, 2) for part in (ranks.long(), called, truth)))
        measures |= dict(zip(("aupr", "mcc", "balanced_accuracy"), found.T, strict=True))
    validation = table("method", list(methods), **measures)
    sets = [list(chosen) for size in (2, 3) for chosen in combinations(range(len(methods)), size)]
    if not sets:
        return validation, pd.DataFrame()
    shared = torch.stack([called[:, :, chosen].all(2).sum(2) for chosen in sets], 2)
    return validation, table("methods", [" & ".join(methods[at] for at in chosen) for chosen in sets], shared=shared)

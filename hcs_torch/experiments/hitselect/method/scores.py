"""What scoring finds, for all contrasts."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.pooled.hitselect import Ranking
from hcs_torch.ops.pooled.random_effects import Guides


class Scores(NamedTuple):
    """The first axis is of the contrasts. A field that a variant has no use for has no columns."""

    # (contrasts, guides), as seen for enrichment
    control: Tensor
    treated: Tensor
    guide_effect: Tensor  # NaN for a guide that took no part
    guide_se: Tensor
    active: Tensor  # 1 for enrichment, 2 for depletion, else 0
    by_replicate: Tensor  # (contrasts, replicates, guides) the effect in each treated sample alone
    # (contrasts, 2, genes): for enrichment, and for depletion
    effect: Tensor  # negative is depleted in both
    se: Tensor
    active_guides: Tensor
    guides: Tensor
    score: Tensor
    p: Tensor
    fdr: Tensor  # NaN for a group that is not tested
    rank: Tensor
    overlap: Tensor  # the application's figure
    # (contrasts, genes)
    matrix: Tensor  # the effect from all guides; NaN without any
    correction: Tensor  # what was taken off it for copy number
    lone: Tensor  # 1 + the slot of the sample that alone showed a clear effect, or 0
    # (contrasts, slots): a slot is a group of the contrast times the most replicates, plus a replicate
    noise: Tensor
    weight: Tensor
    misplaced: Tensor
    # (contrasts, 1)
    growth: Tensor  # of the treated cells, as a share of the controls'
    pseudo_count: Tensor  # the largest of any sub-pool
    gc_bias: Tensor  # the sd of what was taken off the guides' effects for their GC content
    null_from_controls: Tensor
    control_gap: Tensor  # how far the control guides lie above the peak of the genes


def common_fields(guides: Guides, ranking: Ranking, dtype: torch.dtype) -> dict[str, Tensor]:
    """The fields that every variant fills alike, from rows that alternate between enrichment and depletion."""
    effect, precision, active = (part.unflatten(0, (-1, 2)) for part in guides)
    genes = Ranking(*(part.unflatten(0, (-1, 2)) for part in ranking))
    absent = precision[:, 0] == 0
    return {
        "guide_effect": effect[:, 0].float().masked_fill(absent, torch.nan),
        "guide_se": precision[:, 0].float().rsqrt().masked_fill_(absent, torch.nan),
        "active": (2 * active[:, 1].char()).masked_fill_(active[:, 0], 1),
        "effect": torch.stack([genes.effect[:, 0], 0 - genes.effect[:, 1]], 1).to(dtype),  # no minus zero
        "se": genes.variance.sqrt().nan_to_num_(posinf=torch.nan).to(dtype),
        "active_guides": genes.active.int(),
        "guides": genes.guides.int(),
        "score": genes.score.to(dtype),
        "p": genes.p,
        "fdr": genes.fdr,
        "rank": genes.rank.int(),
    }


def of_fields(fields: dict[str, Tensor]) -> Scores:
    """Scores with these ``fields``, and no columns in the others."""
    return Scores(**{name: fields.get(name, fields["control"][:, :0]) for name in Scores._fields})


def gathered(work: Callable[[slice], Scores], count: int, bytes_each: int, device: torch.device) -> Scores:
    """The scores of ``count`` contrasts, block by block, each straight into its place to spare the memory."""
    first = work(slice(0, 1))  # alone, a long step of its own reports its progress
    if count == 1:
        return first
    scores = Scores(*(part.new_empty((count, *part.shape[1:])) for part in first))

    def store(rows: slice, found: Scores) -> None:
        for whole, part in zip(scores, found, strict=True):
            whole[rows] = part

    def of_block(block: slice) -> None:
        rows = slice(block.start + 1, block.stop + 1)
        store(rows, work(rows))

    store(slice(0, 1), first)
    in_blocks(of_block, count - 1, bytes_each, device, "Scoring contrasts")
    return scores

"""The variants ``paper`` and ``program``: HiTSelect as it was published, with a p-value from pseudo-genes."""

import torch
from torch import Tensor

from hcs_torch.experiments.hitselect.method.batch import Batch
from hcs_torch.experiments.hitselect.method.library import FEWEST_CONTROLS
from hcs_torch.experiments.hitselect.method.scores import Scores, common_fields, gathered, of_fields
from hcs_torch.experiments.hitselect.options import HitselectOptions
from hcs_torch.ops.pooled.hitselect import list_overlap, rank_as_published
from hcs_torch.ops.pooled.log_odds import log_odds
from hcs_torch.ops.pooled.random_effects import Guides, pool_by_gene
from hcs_torch.ops.sort import median


def score_as_published(batch: Batch, options: HitselectOptions) -> Scores:
    """Score every contrast of ``batch``. Each gets the result that it would get alone."""
    layout, program = batch.layout, options.variant == "program"

    def of_block(rows: slice) -> Scores:
        level = median(batch.counts_of(rows).mT)  # (contrasts, 2, guides): of the control, and of the treated
        guides, enough = _log_odds_by_pool(level, batch, program)
        batch.require_guides(guides.precision[::2] > 0, rows)
        odds = guides.effect.exp().where(enough, torch.nan)
        ranking = rank_as_published(
            guides,
            layout.gene,
            layout.genes,
            layout.control,
            program=program,
            deterministic=options.ranking == "deterministic",
            null_from_controls=batch.library.null_from_controls,
            idle_effect=layout.genes.mean(odds).log_().nan_to_num_() if program else None,
            draws=options.draws,
            seed=options.seed,
        )
        fields = common_fields(guides, ranking, torch.float64)
        opposite = ranking.rank.unflatten(0, (-1, 2)).flip(1).flatten(0, 1)
        overlap = list_overlap(ranking.rank, opposite, ranking.fdr.isfinite()).masked_fill_(ranking.active == 0, 1)
        from_all_guides = pool_by_gene(Guides(*(part[::2] for part in guides)), layout.genes).effect
        fields |= {
            "control": level[:, 0].float(),
            "treated": level[:, 1].float(),
            "overlap": overlap.unflatten(0, (-1, 2)),
            "matrix": from_all_guides.where(ranking.guides[::2] > 0, torch.nan),
        }
        return of_fields(fields)

    return gathered(of_block, len(batch.contrasts), batch.bytes_each, batch.device)


def _log_odds_by_pool(level: Tensor, batch: Batch, program: bool) -> tuple[Guides, Tensor]:
    """Measure each sub-pool by itself, since each has its own depth."""
    positive, negative = level.flip(1).flatten(0, 1), level.flatten(0, 1)
    library, pools = batch.library, batch.layout.pools
    controls = batch.layout.control[batch.layout.gene]
    parts = []
    for pool, members in enumerate(pools):
        anchors = None if library.normalize == "depth" else torch.ones_like(controls[members])
        enough_controls = (
            len(pools) == 1 or library.control[library.gene[library.pool == pool]].sum() >= FEWEST_CONTROLS
        )
        if library.normalize == "controls" and enough_controls:
            anchors = controls[members]
        guides, enough = log_odds(positive[:, members], negative[:, members], anchors, program)
        parts.append((*guides, enough))
    back = torch.cat(pools).argsort()
    effect, precision, active, enough = (torch.cat(part, 1)[:, back] for part in zip(*parts, strict=True))
    return Guides(effect, precision, active), enough

"""The variant ``robust``: weigh the replicates, correct for copy number, and test against genes that do nothing."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hcs_torch.experiments.hitselect.method.batch import Batch
from hcs_torch.experiments.hitselect.method.library import GENOME_SCALE
from hcs_torch.experiments.hitselect.method.scores import Scores, common_fields, gathered, of_fields
from hcs_torch.experiments.hitselect.options import HitselectOptions
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.pooled.amplicons import shift_by_copies, shift_by_neighbours
from hcs_torch.ops.pooled.empirical_null import Null, against_controls, against_neutral_genes
from hcs_torch.ops.pooled.gene_mixture import peak
from hcs_torch.ops.pooled.guide_effects import Effects, guide_effects
from hcs_torch.ops.pooled.hitselect import both_directions, rank_against_null
from hcs_torch.ops.pooled.replicates import Replicates
from hcs_torch.ops.segments import take
from hcs_torch.ops.sort import median, robust_sd

CUTTING_COST = 0.9  # ln. Cutting slows a cell wherever it falls, but over a screen by no more than this
MANY_GENES = 1000  # if so many all lie below the controls by the same little, that is the cost of cutting
CLEAR_GAP = 0.5  # sd of a control guide
TREND_ERROR = 0.25  # of what a trend takes off a gene: a trend is steepest where few guides show it
CLEARLY_LONE = 4.5  # sd: a replicate that stands out by less is left out too, but by chance as a rule, and not listed


@dataclass
class Loci:
    """What is known of where the library's genes lie, and of their copies."""

    slots: np.ndarray | None = None  # see :func:`shift_by_neighbours`
    copies: np.ndarray | None = None  # (contrasts, genes) relative to the line's usual; NaN if unknown


def score_robustly(batch: Batch, loci: Loci, options: HitselectOptions) -> Scores:
    """Score every contrast of ``batch``. Each gets the result that it would get alone, but for a table of copies."""
    layout = batch.layout
    by_copies = None if loci.copies is None else _shift_by_copies(batch, batch.tensor(loci.copies))
    slots = None if loci.slots is None else batch.tensor(loci.slots)

    def of_block(rows: slice) -> Scores:
        effects, replicates = _measure(batch, rows)
        batch.require_guides(effects.effect.isfinite(), rows)
        fields = _of_replicates(effects, replicates, batch)
        if by_copies is not None or slots is not None:
            rough = _gene_effects(effects, batch)
            shift = torch.zeros_like(rough) if by_copies is None else by_copies[rows]
            fields["correction"] = (
                shift if slots is None else shift + shift_by_neighbours(rough - shift, slots)
            ).float()
            effects = effects._replace(effect=effects.effect - take(fields["correction"], layout.gene))
        null, about_null = _null(effects, batch, options)
        guides = both_directions(null)
        leeway = effects.leeway + _error_of_trends(effects, null, batch).square_()
        z = null.z * (1 + leeway * layout.genes.sum(guides.precision[::2])).rsqrt_()[:, None]
        ranking = rank_against_null(
            guides,
            z,
            layout.genes,
            layout.apart,
            deterministic=options.ranking == "deterministic",
            correction=layout.genes.mean(effects.gc_shift) + fields.get("correction", 0),
        )
        fields |= about_null | common_fields(guides, ranking, torch.float32)
        if options.normalize != "auto":
            offset = _offset(effects, null, batch, options.normalize).float()
            fields |= {"guide_effect": fields["guide_effect"] + offset, "effect": fields["effect"] + offset[..., None]}
        excess = effects.replicate_excess[:, : batch.most_treated].float()
        fields["by_replicate"] = _padded(excess + fields["guide_effect"][:, None], batch.most_treated, 1, torch.nan)
        fields["matrix"] = fields["effect"][:, 0].where(fields["guides"][:, 0] > 0, torch.nan)
        return of_fields(fields)

    return gathered(of_block, len(batch.contrasts), batch.bytes_each, batch.device)


def _measure(batch: Batch, rows: slice) -> tuple[Effects, Replicates]:
    initial = [bool(contrast.initial) for contrast in batch.contrasts[rows]]
    marks = batch.tensor(np.array(initial)) if any(initial) else None
    return guide_effects(batch.counts_of(rows), batch.coefficients[rows], batch.layout, initial=marks)


def _gene_effects(effects: Effects, batch: Batch) -> Tensor:
    """The mean effects (contrasts, genes) of the tested genes, from their peak."""
    means = batch.layout.genes.mean(effects.effect).masked_fill_(batch.layout.apart, torch.nan)
    return means - peak(means)[0]


def _error_of_trends(effects: Effects, null: Null, batch: Batch) -> Tensor:
    """By how much (contrasts, genes) the trends with abundance and GC content may miss all guides of a gene alike."""
    taken_off = batch.layout.genes.mean(effects.effect - null.effect + effects.gc_shift)
    return TREND_ERROR * (taken_off - median(taken_off)[:, None]).nan_to_num_()


def _shift_by_copies(batch: Batch, copies: Tensor) -> Tensor:
    """The curves are fitted to all contrasts together, so the guides are measured once ahead."""

    def of_block(rows: slice) -> Tensor:
        return _gene_effects(_measure(batch, rows)[0], batch)

    blocks = in_blocks(of_block, len(copies), batch.bytes_each, batch.device, "Fitting copy number")
    return shift_by_copies(torch.cat(blocks), copies)


def _null(effects: Effects, batch: Batch, options: HitselectOptions) -> tuple[Null, dict[str, Tensor]]:
    """Set each contrast's guides against the controls, or else against the genes that look neutral."""
    layout = batch.layout
    by_controls = torch.zeros_like(effects.effect[:, :1], dtype=torch.bool)
    about = {"null_from_controls": by_controls}
    if batch.library.control.any():
        controls = effects.effect.where(layout.control[layout.gene], torch.nan)
        means = layout.genes.mean(effects.effect).masked_fill_(layout.apart, torch.nan)
        about["control_gap"] = gap = median(controls)[:, None] - peak(means)[0]
        if batch.library.null_from_controls:
            asked = "controls" in (options.null_from, options.normalize)
            by_controls |= asked or ~_is_cutting_cost(gap, robust_sd(controls)[:, None], batch)
    if not batch.library.null_from_controls or not bool(by_controls.any()):
        return against_neutral_genes(effects, layout), about
    null = against_controls(effects, layout)
    if not bool(by_controls.all()):
        other = against_neutral_genes(effects, layout)
        null = Null(
            effect=null.effect.where(by_controls, other.effect),
            variance=null.variance.where(by_controls, other.variance),
            z=null.z.where(by_controls[..., None], other.z),
        )
    return null, about


def _is_cutting_cost(gap: Tensor, spread: Tensor, batch: Batch) -> Tensor:
    """Whether the ``gap`` by which the controls lie above the peak of the genes may be no more than that cost."""
    genes = int((~batch.library.apart).sum())
    if batch.library.cut_nowhere:
        return gap.abs() < CUTTING_COST
    return (gap > CLEAR_GAP * spread) & ((gap < CUTTING_COST) | (genes >= GENOME_SCALE)) & (genes >= MANY_GENES)


def _offset(effects: Effects, null: Null, batch: Batch, normalize: str) -> Tensor:
    """What to add (contrasts, 1) to effects that are 0 for the null, so that they are scaled as the user asked."""
    if normalize == "depth":
        totals = (part.where(effects.effect.isfinite(), 0).sum(1) for part in (effects.control, effects.treated))
        return (median(effects.effect - null.effect) + torch.div(*totals).log_())[:, None]
    anchors = batch.layout.control[batch.layout.gene] | (normalize == "median")
    return -median(null.effect.where(anchors, torch.nan)).nan_to_num_()[:, None]


def _of_replicates(effects: Effects, replicates: Replicates, batch: Batch) -> dict[str, Tensor]:
    furthest, slot = _padded(effects.lone, batch.replicates, 2, 0).flatten(1, 2).max(1)
    return {
        "control": effects.control.float(),
        "treated": effects.treated.float(),
        "growth": effects.growth[:, None],
        "pseudo_count": effects.pseudo_count,
        "gc_bias": effects.gc_shift.std(1, keepdim=True),
        "lone": (slot.int() + 1) * (furthest > CLEARLY_LONE),
        "noise": _padded(replicates.noise, batch.replicates, 2, torch.nan).flatten(1),
        "weight": _padded(replicates.weight, batch.replicates, 2, 0).flatten(1),
        "misplaced": _padded(replicates.misplaced, batch.replicates, 2, 0).flatten(1),
    }


def _padded(values: Tensor, length: int, axis: int, filler: float) -> Tensor:
    """A block has only as many replicates as its own contrasts need."""
    return pad(values, (0, 0) * (values.dim() - 1 - axis) + (0, length - values.shape[axis]), value=filler)

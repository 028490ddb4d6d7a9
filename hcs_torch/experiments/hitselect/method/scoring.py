"""Scoring all contrasts as one batch. Each gets the result that it would get alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcs_torch.errors import InputError
from hcs_torch.experiments.hitselect.method.design import Contrast
from hcs_torch.experiments.hitselect.method.library import FEWEST_CONTROLS, Library
from hcs_torch.experiments.hitselect.options import HitselectOptions
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.pooled.guide_effects import Controls, log_odds, log_ratios
from hcs_torch.ops.pooled.hitselect import Ranking, list_overlap, rank_genes
from hcs_torch.ops.pooled.random_effects import Guides, pool_by_gene
from hcs_torch.ops.segments import Segments
from hcs_torch.ops.sort import median

BYTES_PER_GUIDE = 300  # of one contrast: its evidence in both directions, and the sorted copies behind the null
BYTES_PER_COUNT = 40  # a count, its logarithm and their temporaries


class Evidence(NamedTuple):
    """What the counts say of each guide. Shapes are (contrasts, 2, guides)."""

    effect: Tensor  # for enrichment and for depletion, as are the next three
    precision: Tensor
    active: Tensor
    enough: Tensor  # reads, in the application's sense
    level: Tensor  # the counts behind the effect: of the control, and of the treated


class Scores(NamedTuple):
    """The guides (contrasts, guides) as seen for enrichment, and the genes (contrasts, 2, genes)."""

    control: Tensor
    treated: Tensor
    effect: Tensor  # NaN for a guide that took no part
    se: Tensor
    active: Tensor  # 1 for enrichment, 2 for depletion, else 0
    matrix: Tensor  # (contrasts, genes) the signed effect from all guides
    overlap: Tensor  # the application's figure
    genes: Ranking


def score(
    counts: Tensor, samples: list[str], contrasts: Sequence[Contrast], library: Library, options: HitselectOptions
) -> Scores:
    """Score ``contrasts`` of the ``samples`` whose ``counts`` (samples, guides) are given."""
    device, count = counts.device, len(contrasts)
    gene, control = (torch.tensor(part, device=device) for part in (library.gene, library.control))
    segments = Segments.of(gene)
    padded = torch.nn.functional.pad(counts, (0, 0, 0, 1), value=torch.nan)
    sides = [_members([getattr(one, side) for one in contrasts], samples, device) for side in ("control", "treated")]

    def of_block(block: slice) -> Scores:
        evidence = _evidence(padded[sides[0][block]], padded[sides[1][block]], library, options)
        _require_guides(evidence, contrasts[block], control[gene] if library.null_from_controls else None)
        guides, program = Guides(*(part.flatten(0, 1) for part in evidence[:3])), options.variant == "program"
        odds = guides.effect.exp().where(evidence.enough.flatten(0, 1), torch.nan) if program else None
        ranking = rank_genes(
            guides,
            gene,
            segments,
            control,
            variant=options.variant,
            deterministic=options.ranking == "deterministic",
            null_from_controls=library.null_from_controls,
            idle_effect=None if odds is None else segments.mean(odds).log_().nan_to_num_(),
            draws=options.draws,
            seed=options.seed,
        )
        genes = Ranking(*(part.unflatten(0, (-1, 2)) for part in ranking))
        enriched = Guides(*(part[:, 0] for part in evidence[:3]))
        overlap = genes.p[..., :0]
        if options.variant != "robust":
            overlap = list_overlap(ranking.rank, genes.rank.flip(1).flatten(0, 1), ranking.fdr.isfinite())
            overlap = overlap.masked_fill_(ranking.active == 0, 1).view_as(genes.p)
        absent = enriched.precision == 0
        return Scores(
            evidence.level[:, 0].float(),
            evidence.level[:, 1].float(),
            enriched.effect.masked_fill(absent, torch.nan),
            enriched.precision.float().rsqrt().masked_fill_(absent, torch.nan),
            (2 * evidence.active[:, 1].char()).masked_fill_(enriched.active, 1),
            pool_by_gene(enriched, segments).effect if program else genes.effect[:, 0],
            overlap,
            genes,
        )

    bytes_each = counts.shape[1] * (BYTES_PER_GUIDE + BYTES_PER_COUNT * (sides[0].shape[1] + sides[1].shape[1]))
    if count == 1:  # so that the null, the long step, reports its own progress
        return of_block(slice(0, 1))
    blocks = in_blocks(of_block, count, bytes_each, device, "Scoring contrasts")
    *parts, rankings = zip(*blocks, strict=True)
    return Scores(*map(torch.cat, parts), Ranking(*map(torch.cat, zip(*rankings, strict=True))))  # type: ignore


def _members(groups: list[list[str]], samples: list[str], device: torch.device) -> Tensor:
    """The numbers of each group's samples (groups, most), padded with ``len(samples)``."""
    number, most = {name: at for at, name in enumerate(samples)}, max(map(len, groups))
    rows = [[*map(number.get, group)] + [len(samples)] * (most - len(group)) for group in groups]
    return torch.tensor(rows, device=device)


def _evidence(control: Tensor, treated: Tensor, library: Library, options: HitselectOptions) -> Evidence:
    """Measure each sub-pool by itself, since each has its own depth."""
    if not library.pool.any():
        return _of_pool(control, treated, library.gene, library, options)
    members = [np.flatnonzero(library.pool == pool) for pool in range(library.pool.max() + 1)]
    pools = []
    for own in members:
        at = torch.tensor(own, device=control.device)
        pools.append(_of_pool(control[..., at], treated[..., at], library.gene[own], library, options))
    back = torch.tensor(np.concatenate(members).argsort(), device=control.device)
    return Evidence(*(torch.cat(parts, 2)[..., back] for parts in zip(*pools, strict=True)))


def _of_pool(
    control: Tensor, treated: Tensor, gene: np.ndarray, library: Library, options: HitselectOptions
) -> Evidence:
    is_control, every = library.control[gene], torch.ones(len(gene), dtype=torch.bool, device=control.device)
    usable = len(gene) == len(library.gene) or is_control.sum() >= FEWEST_CONTROLS
    controls = torch.tensor(is_control, device=control.device) if usable else every
    anchors = {"median": every, "controls": controls, "depth": None}[library.normalize]
    if options.variant == "robust":
        named = None
        if library.null_from_controls and usable:
            named = Controls(controls, torch.tensor(np.unique(gene, return_inverse=True)[1], device=control.device))
        ratios = log_ratios(control, treated, anchors, named)
        guides = ratios.guides()
        return Evidence(*guides, guides.active, torch.stack(ratios[:2], 1))
    level = torch.stack([median(control.mT), median(treated.mT)], 1)
    guides, enough = log_odds(level.flip(1).flatten(0, 1), level.flatten(0, 1), anchors, options.variant == "program")
    effect, precision, active, enough = (part.view_as(level) for part in (*guides, enough))
    return Evidence(effect, precision, active, enough, level)


def _require_guides(evidence: Evidence, contrasts: Sequence[Contrast], null: Tensor | None) -> None:
    present = evidence.precision[:, 0] > 0
    for contrast, count in zip(contrasts, (present if null is None else present & null).sum(1).tolist(), strict=True):
        if count < 2:
            kind, remedy = ("guides", "check its samples") if null is None else ("control guides", "set null_from=all")
            raise InputError(f"the contrast {contrast.name!r} has no {kind} with counts on both sides; {remedy}")

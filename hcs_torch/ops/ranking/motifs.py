"""The sites that position-specific matrices score highest, for all matrices and all proteins at once."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.sort import argsort, sort

SAMPLED_SITES = 20_000  # whose scores say roughly where each matrix's best begin
MARGIN = 1.5  # so many times the wanted share, and ten sampled sites more, pass that first cut


class MotifSites(NamedTuple):
    """The best sites (found,), matrix by matrix, from the highest score down."""

    matrix: Tensor
    site: Tensor
    score: Tensor
    percentile: Tensor  # the percentage of all sites that score higher; a tied site counts half


def best_sites(windows: Tensor, matrices: Tensor, percent: float) -> MotifSites:
    """The sites in the best ``percent`` of each matrix's scores. A score is the sum of the window's values.

    ``windows`` (sites, positions) number the residues around each site as the last axis of ``matrices`` (matrices,
    positions, residues) does. The number ``residues`` stands for none, as past a protein's end, and adds 0.

    >>> best_sites(torch.tensor([[0, 1], [1, 2], [1, 1]]), torch.tensor([[[1.0, 2.0], [0.0, 4.0]]]), 50).score
    tensor([6., 5.])
    """
    count, positions, residues = matrices.shape
    sites, device = len(windows), windows.device
    values = torch.nn.functional.pad(matrices, (0, 1)).flatten(1).T.contiguous()
    offsets = torch.arange(positions, device=device) * (residues + 1)

    def scores(some: Tensor) -> Tensor:
        return torch.nn.functional.embedding_bag(some + offsets, values, mode="sum")

    def scores_from(floor: Tensor) -> tuple[Tensor, ...]:
        def passing(block: slice) -> tuple[Tensor, Tensor, Tensor]:
            scored = scores(windows[block])
            site, matrix = (scored >= floor).nonzero().T
            return matrix, site + block.start, scored[site, matrix]

        parts = in_blocks(passing, sites, 16 * (count + positions), device, "Scoring sites")
        return tuple(torch.cat(part) for part in zip(*parts, strict=True))

    # All scores would take gigabytes. A sample sets a floor, which is lowered if too few lie above it.
    sample = sort(scores(windows[:: -(-sites // SAMPLED_SITES)]).T)
    wanted, kept = math.ceil(sites * percent / 100), int(MARGIN * sample.shape[1] * percent / 100) + 10
    while True:
        floor = sample[:, -kept] if kept < sample.shape[1] else torch.full_like(sample[:, 0], -torch.inf)
        matrix, site, score = scores_from(floor)
        if int(torch.bincount(matrix, minlength=count).min()) >= wanted:
            return _within(matrix, site, score, percent, sites)
        kept *= 4


def _within(matrix: Tensor, site: Tensor, score: Tensor, percent: float, sites: int) -> MotifSites:
    """Of each matrix's highest scores, which hold all of every tie, those in the best ``percent``."""
    order = argsort(score, descending=True)
    order = order[argsort(matrix[order])]
    matrix, site, score = matrix[order], site[order], score[order]
    differs = (matrix[1:] != matrix[:-1]) | (score[1:] != score[:-1])
    tie = torch.nn.functional.pad(differs.cumsum(0), (1, 0))
    tied = torch.bincount(tie)
    higher = (tied.cumsum(0) - (tied.double() + 1) / 2)[tie] - torch.searchsorted(matrix, matrix)
    percentile = 100 * higher / sites
    best = percentile < percent
    return MotifSites(matrix=matrix[best], site=site[best], score=score[best], percentile=percentile[best])

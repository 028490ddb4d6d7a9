"""The part of a gene's effect that comes from cutting an amplified locus many times, whatever the gene does.

Effects are (contrasts, genes), 0 for a usual neutral gene, and NaN for one without guides.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, max_pool1d, pad

from hcs_torch.ops.blocks import budget, split
from hcs_torch.ops.segments import take_padded
from hcs_torch.ops.sort import median, robust_sd

RUNS = (5, 7, 11, 17)  # lengths of the runs of neighbouring genes that are tested for a common shift
CLIP, SHIFTED = 2.0, 4.2  # sd. No gene counts for more than the first, so it takes five together to reach the second
FOCAL, BROAD = 7, 51  # genes whose median is the shift: inside such a run, and elsewhere
OVERSHOOT = 1.5  # sd of the genes: a correction carries none further than this to the other side of 0
KNOTS = (0.0, 0.5, 1.0, 2.0)  # log2 of the relative copies at which the curve may bend
FEWEST_LINES = 3  # to tell what a gene does anywhere from what it does where it is amplified
CURVE_STEPS = 8
STIFFNESS = 1.0  # how many genes, one doubling past a knot, weigh as much as the curve's prior: a lone driver stays


def shift_by_neighbours(effect: Tensor, slots: Tensor) -> Tensor:
    """The shift that each gene shares with its neighbours on the chromosome.

    ``slots`` lists the genes in the order of the genome, with ``BROAD // 2`` empty slots, numbered ``genes``, between
    chromosomes. A running median keeps the edges of an amplicon sharp, and ignores its driver.
    """
    track = take_padded(effect, slots)
    scores = (track / robust_sd(track)[:, None]).clamp_(-CLIP, CLIP)
    scores = scores.sub_(scores.nanmean(1, keepdim=True)).nan_to_num_()
    focal = torch.zeros_like(track, dtype=torch.bool)
    for length in RUNS:
        z = avg_pool1d(scores, length, stride=1, padding=length // 2).abs_() * length**0.5
        focal |= max_pool1d(z, length, stride=1, padding=length // 2) > SHIFTED
    shift = _running_median(track, FOCAL).where(focal, _running_median(track.masked_fill(focal, torch.nan), BROAD))
    by_gene = pad(torch.zeros_like(effect), (0, 1)).index_copy_(1, slots, shift.where(track.isfinite(), 0))
    return _without_overshoot(by_gene[:, :-1].nan_to_num_(), effect)


def _running_median(track: Tensor, length: int) -> Tensor:
    """NaN where most of the window is empty, as on a short contig."""
    windows = pad(track.float(), (length // 2, length // 2), value=torch.nan).unfold(1, length, 1)
    return median(windows).where(2 * windows.isfinite().sum(2) > length, torch.nan).to(track.dtype)


def shift_by_copies(effect: Tensor, copies: Tensor) -> Tensor:
    """The shift that goes with each gene's ``copies``, which are relative to the line's usual, or NaN if unknown.

    Each contrast has a piecewise-linear curve in log2 copies, fitted by least absolute deviations, so that essential
    genes have little say, and drawn towards the curve of all contrasts. With several lines, each gene's usual effect
    is fitted beside the curves, which leaves far less noise.
    """
    known = effect.isfinite() & copies.isfinite()
    doublings = copies.log2().nan_to_num_().clamp_(-1, 6)
    # The terms of a curve, their weighted copy and the residuals: about 16 numbers a gene.
    blocks = split(len(effect), 16 * effect.shape[1] * effect.element_size(), budget(effect.device))
    shift, usual = torch.zeros_like(effect), torch.zeros_like(effect[:1])
    scale = robust_sd(effect).nan_to_num_(1).clamp_(min=1e-3)[:, None]
    for step in range(CURVE_STEPS):
        if len(effect) >= FEWEST_LINES and 2 * step >= CURVE_STEPS:
            usual = median((effect - shift).T).nan_to_num_()[None]
        equations = []
        for rows in blocks:
            terms, target = _terms(doublings[rows], usual), effect[rows].nan_to_num()
            distance = (target - shift[rows] - usual * _depth(target - shift[rows], usual)).abs_() / scale[rows]
            weighted = terms * (known[rows] / distance.clamp_(min=0.3))[..., None]
            equations.append((weighted.mT @ terms, weighted.mT @ target[..., None]))
        curves = _shrunk_solutions(*map(torch.cat, zip(*equations, strict=True)))
        shift = torch.cat([(_terms(doublings[rows], usual)[..., 2:] @ curves[rows, 2:])[..., 0] for rows in blocks])
    return _without_overshoot(shift, effect)


def _depth(effect: Tensor, usual: Tensor) -> Tensor:
    """How strongly each contrast shows the ``usual`` effects."""
    return ((effect * usual).sum(1, keepdim=True) / usual.square().sum()).nan_to_num_()


def _terms(doublings: Tensor, usual: Tensor) -> Tensor:
    """A constant and the gene's usual effect, then the terms of the curve: (contrasts, genes, terms)."""
    gains = [(doublings - knot).clamp_(min=0) for knot in KNOTS]
    # A cell that dies of losing the gene has less left to lose to the cuts.
    curve = [doublings, *gains, gains[0] * usual.clamp(max=0)]
    return torch.stack([torch.ones_like(doublings), usual.expand_as(doublings), *curve], 2)


def _shrunk_solutions(gram: Tensor, moments: Tensor) -> Tensor:
    """Solve each contrast's normal equations, with a ridge towards the solution of them all."""
    ridge = STIFFNESS * torch.eye(gram.shape[1], dtype=gram.dtype, device=gram.device)
    pooled = torch.linalg.solve_ex(gram.sum(0) + ridge, moments.sum(0))[0]
    return torch.linalg.solve_ex(gram + ridge, moments + ridge @ pooled)[0] if len(gram) > 1 else pooled[None]


def _without_overshoot(shift: Tensor, effect: Tensor) -> Tensor:
    """A gene that escapes its locus's shift, because its guides fail or its copies are wrong, is no opposite hit."""
    room, effect = OVERSHOOT * robust_sd(effect - shift).nan_to_num_()[:, None], effect.nan_to_num()
    return shift.clamp((effect - room).clamp_(max=0), (effect + room).clamp_(min=0))

"""The KS running sum at the hits, fused: one read of the ranks, both peaks out."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hcs_torch.kernels import LAUNCH

TILE = 1024  # hits that one program holds at a time


@triton.jit(do_not_specialize=["column_stride", "groups", "total", "size"], do_not_specialize_on_alignment=[0, 1, 2])
def peaks_kernel(
    ranks: tl.tensor,
    scores: tl.tensor,
    lengths: tl.tensor,
    out: tl.tensor,
    column_stride: tl.tensor,
    groups: tl.tensor,
    total: tl.tensor,
    size: tl.tensor,
    WEIGHTS: tl.constexpr,
    GROUPS: tl.constexpr,
    HITS: tl.constexpr,
) -> None:
    """Each program takes GROUPS of the ``total`` (column, group) pairs and walks them HITS at a time, twice."""
    pair = tl.program_id(0).to(tl.int64) * GROUPS + tl.arange(0, GROUPS)
    inside = pair < total
    start = ((pair // groups) * column_stride + (pair % groups) * size)[:, None]
    length = tl.load(lengths + pair // groups, mask=inside, other=0).to(tl.float64)[:, None]

    count = tl.zeros((GROUPS, 1), tl.float64)
    top_total = tl.zeros((GROUPS, 1), tl.float64)
    bottom_total = tl.zeros((GROUPS, 1), tl.float64)
    first = 0
    while first < size:
        hit = first + tl.arange(0, HITS)[None, :]
        rank, top, bottom = _load(ranks, scores, start + hit, inside[:, None] & (hit < size), length, WEIGHTS)
        count += tl.sum((rank > 0).to(tl.float64), 1)[:, None]
        top_total += tl.sum(top, 1)[:, None]
        bottom_total += tl.sum(bottom, 1)[:, None]
        first += HITS

    misses = 2 * (length - count)
    top_before = tl.zeros((GROUPS, 1), tl.float64)
    bottom_before = tl.zeros((GROUPS, 1), tl.float64)
    up = tl.zeros((GROUPS, 1), tl.float64)
    down = tl.zeros((GROUPS, 1), tl.float64)
    first = 0
    while first < size:
        hit = first + tl.arange(0, HITS)[None, :]
        rank, top, bottom = _load(ranks, scores, start + hit, inside[:, None] & (hit < size), length, WEIGHTS)
        above = tl.maximum(rank - 2 * (hit + 1), 0.0)
        below = tl.maximum(2 * length + 2 - rank - 2 * (count - hit), 0.0)
        from_top = (top_before + tl.cumsum(top, 1)) * misses - above * top_total
        from_bottom = (bottom_total - bottom_before - tl.cumsum(bottom, 1) + bottom) * misses - below * bottom_total
        up = tl.maximum(up, tl.max(tl.where(rank > 0, from_top, 0.0), 1)[:, None])
        down = tl.maximum(down, tl.max(tl.where(rank > 0, from_bottom, 0.0), 1)[:, None])
        top_before += tl.sum(top, 1)[:, None]
        bottom_before += tl.sum(bottom, 1)[:, None]
        first += HITS

    defined = (count > 0) & (misses > 0)
    up = tl.where(defined, up / tl.where(defined, top_total * misses, 1.0), float("nan"))
    down = tl.where(defined, down / tl.where(defined, bottom_total * misses, 1.0), float("nan"))
    tl.store(out + pair[:, None], up, mask=inside[:, None])
    tl.store(out + total + pair[:, None], down, mask=inside[:, None])


@triton.jit
def _load(
    ranks: tl.tensor, scores: tl.tensor, at: tl.tensor, mask: tl.tensor, length: tl.tensor, WEIGHTS: tl.constexpr
) -> tuple:
    """Doubled ranks, and each hit's weight as seen from the top and from the bottom; all 0 where missing."""
    rank = tl.load(ranks + at, mask=mask, other=0).to(tl.float64)
    if WEIGHTS == "rank":
        top = rank
        bottom = tl.where(rank > 0, 2 * length + 2 - rank, 0.0)
    elif WEIGHTS == "unit":
        top = (rank > 0).to(tl.float64)
        bottom = top
    else:
        top = tl.load(scores + at, mask=mask & (rank > 0), other=0).to(tl.float64)
        bottom = top
    return rank, top, bottom


def peaks(ranks: Tensor, lengths: Tensor, weights: str, scores: Tensor | None) -> tuple[Tensor, Tensor]:
    """Stand in for :func:`hcs_torch.ops.ranking.running_sum.peaks`."""
    columns, groups, size = ranks.shape
    if scores is not None or ranks.stride()[1:] != (size, 1):
        ranks = ranks.contiguous()
    scores = ranks if scores is None else scores.contiguous()
    out = torch.empty((2, columns, groups), dtype=torch.float64, device=ranks.device)
    hits = 4 if size <= 4 else 8 if size <= 16 else 32  # few shapes, as each is compiled on first use
    total = columns * groups
    peaks_kernel[(triton.cdiv(total, TILE // hits),)](
        ranks,
        scores,
        lengths.contiguous(),
        out,
        ranks.stride(0),
        groups,
        total,
        size,
        weights,
        TILE // hits,
        hits,
        **LAUNCH,
    )
    return out[0], out[1]

"""The pairwise sum of the Pareto score, fused: no pair ever leaves the registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hcs_torch.kernels import LAUNCH

GENES, RIVALS = 16, 128  # the tile of pairs that one program holds at a time


@triton.jit(do_not_specialize=["genes", "rivals"], do_not_specialize_on_alignment=[0, 1, 2, 3])
def direct_sum_kernel(
    effect: tl.tensor,
    variance: tl.tensor,
    rival: tl.tensor,
    rival_variance: tl.tensor,
    out: tl.tensor,
    genes: tl.tensor,
    rivals: tl.tensor,
    scale: tl.tensor,
    TANH: tl.constexpr,
    GENES: tl.constexpr,
    RIVALS: tl.constexpr,
) -> None:
    """Each program takes GENES genes of one row past all of the row's rivals, RIVALS at a time."""
    tiles = tl.cdiv(genes, GENES)
    row = (tl.program_id(0) // tiles).to(tl.int64)
    gene = tl.program_id(0) % tiles * GENES + tl.arange(0, GENES)
    y = tl.load(effect + row * genes + gene, mask=gene < genes, other=0)[:, None] * scale
    v = tl.load(variance + row * genes + gene, mask=gene < genes, other=1)[:, None]
    sums = tl.zeros((GENES, RIVALS), tl.float32)
    first = 0
    while first < rivals:
        other = first + tl.arange(0, RIVALS)
        other_y = tl.load(rival + row * rivals + other, mask=other < rivals, other=0)[None, :] * scale
        other_v = tl.load(rival_variance + row * rivals + other, mask=other < rivals, other=float("inf"))[None, :]
        z = (y - other_y) * tl.rsqrt(v + other_v)
        if TANH:
            sums += 2 * tl.sigmoid(2 * tl.maximum(z, -20.0)) - 1
        else:
            sums += tl.erf(z)
        first += RIVALS
    tl.store(out + row * genes + gene, tl.sum(sums.to(tl.float64), 1), mask=gene < genes)


def direct_sum(effect: Tensor, variance: Tensor, rival: Tensor, rival_variance: Tensor, tanh: bool) -> Tensor:
    """Stand in for :func:`hcs_torch.ops.pooled.pairwise.direct_sum`, in float32."""
    rows, genes = effect.shape
    out = torch.empty((rows, genes), dtype=torch.float64, device=effect.device)
    inputs = [part.float().contiguous() for part in (effect, variance, rival, rival_variance)]
    scale = 1 / (2**0.5 * (0.8 if tanh else 1))
    direct_sum_kernel[(rows * triton.cdiv(genes, GENES),)](
        *inputs, out, genes, rival.shape[1], scale, tanh, GENES, RIVALS, **LAUNCH
    )
    return out

"""Comparing every gene's uncertain effect with every other's, without a genes x genes matrix."""

import math

import torch
from torch import Tensor

from hcs_torch.kernels import fused
from hcs_torch.ops.blocks import budget, parallel_map, split
from hcs_torch.ops.dispatch import on_cpu

CACHE_BYTES = 768 << 10  # blocks that stay in a core's own cache are three times quicker than larger ones
DOUBLE_PAIRS = 1 << 20  # up to this many pairs a row, float64 costs nothing that shows
TANH_SCALE = 1 / 0.8  # HiTSelect's application takes tanh(z / 0.8) for erf(z)
# The logistic is a mixture of normal distributions: tanh(z) = Σ weight erf(scale z), to 1.4e-6, by least squares.
TANH_WEIGHTS = (0.022699635, 0.203552177, 0.427386528, 0.299941926, 0.046419734)
TANH_SCALES = (0.411310704, 0.578920621, 0.810737523, 1.130815414, 1.580389918)
SERIES_TOLERANCE = 5e-7  # of the number of rivals: about what float32 loses in the direct sum
SERIES_COST = 2.5  # of one term for one gene, in pairs of the direct sum
TANH_COST = 3  # of a pair with tanh, in pairs with erf
TERM_COUNTS = [round(16 * 2 ** (step / 2)) for step in range(20)]
WRAP_SDS = 5.0  # the series repeats itself this many standard deviations beyond the widest difference


def erf_sum(effect: Tensor, variance: Tensor, rival: Tensor, rival_variance: Tensor, tanh: bool = False) -> Tensor:
    """Σ_i erf((Y_j - Y_i) / √(2 V_j + 2 V_i)): the rivals i that j probably beats, less those that it does not.

    ``effect`` and ``variance`` are (rows, genes), the rivals' (rows, rivals), and the result is float64
    (rows, genes). A rival of infinite variance adds nothing. The error is below 1e-6 of the number of rivals.

    >>> effect, variance = torch.tensor([[0.0, 1.0, 9.0]]), torch.full((1, 3), 0.5)
    >>> erf_sum(effect, variance, effect, variance).round(decimals=3)
    tensor([[-1.6830, -0.3170,  2.0000]], dtype=torch.float64)
    """
    parts = (effect, variance, rival, rival_variance)
    if effect.shape[1] * rival.shape[1] <= DOUBLE_PAIRS:
        return direct_sum.__wrapped__(*(part.double() for part in parts), tanh)  # type: ignore[attr-defined]
    return _large_sum(*(part.float().contiguous() for part in parts), tanh=tanh)


def _sum_row_by_row(effect: Tensor, variance: Tensor, rival: Tensor, rival_variance: Tensor, *, tanh: bool) -> Tensor:
    def row_sums(row: int) -> Tensor:
        return _quickest_sum(effect[row], variance[row], rival[row], rival_variance[row], tanh)

    return torch.stack(parallel_map(row_sums, range(len(effect)), effect.device))


@on_cpu(_sum_row_by_row)
def _large_sum(effect: Tensor, variance: Tensor, rival: Tensor, rival_variance: Tensor, *, tanh: bool) -> Tensor:
    return direct_sum(effect, variance, rival, rival_variance, tanh)


@fused("pairwise")
def direct_sum(effect: Tensor, variance: Tensor, rival: Tensor, rival_variance: Tensor, tanh: bool) -> Tensor:
    """:func:`erf_sum` pair by pair, in the precision of its arguments."""
    (rows, genes), rivals = effect.shape, rival.shape[1]
    sums = effect.new_empty((rows, genes))
    spread = 2 / TANH_SCALE**2 if tanh else 2
    variance, rival_variance = spread * variance, spread * rival_variance
    room, bytes_each = budget(effect.device, CACHE_BYTES), 2 * rivals * effect.element_size()  # two temporaries

    def add_up(block: tuple[slice, slice]) -> None:
        row = block[0]
        z = effect[block][:, :, None] - rival[row, None]
        z.mul_((variance[block][:, :, None] + rival_variance[row, None]).rsqrt_())
        sums[block] = (z.tanh_() if tanh else z.erf_()).sum(2)

    across = split(genes, bytes_each, room)
    blocks = [(row, gene) for row in split(rows, genes * bytes_each, room) for gene in across]
    parallel_map(lambda start: [*map(add_up, blocks[start : start + 64])], range(0, len(blocks), 64), effect.device)
    return sums.double()


def _quickest_sum(effect: Tensor, variance: Tensor, rival: Tensor, rival_variance: Tensor, tanh: bool) -> Tensor:
    """One row's sums: by the series if it needs few enough terms, which it does unless some variances are tiny."""
    present = rival_variance.isfinite()
    rival, rival_variance = rival[present], rival_variance[present]
    genes, rivals = len(effect), len(rival)
    weights, scales = (TANH_WEIGHTS, [TANH_SCALE * scale for scale in TANH_SCALES]) if tanh else ([1.0], [1.0])
    scaled = [(effect * scale, variance, rival * scale, rival_variance) for scale in scales]
    plans = [_series_plan(*parts) for parts in scaled] if rivals else []
    cost = SERIES_COST * sum(terms for _, terms in plans) * (genes + rivals)
    if cost >= genes * rivals * (TANH_COST if tanh else 1):
        return direct_sum(effect[None], variance[None], rival[None], rival_variance[None], tanh)[0]
    sums = [weight * series_sum(*parts, *plan) for weight, parts, plan in zip(weights, scaled, plans, strict=True)]
    return torch.stack(sums).sum(0)


def _series_plan(effect: Tensor, variance: Tensor, rival: Tensor, rival_variance: Tensor) -> tuple[float, int]:
    """The step of :func:`series_sum`, and the terms that it needs."""
    reach = float(torch.maximum(effect.max() - rival.min(), rival.max() - effect.min()))
    step = math.pi / (reach + WRAP_SDS * math.sqrt(variance.max() + rival_variance.max()))
    narrowest = rival_variance + variance.min()
    for terms in TERM_COUNTS:
        # The terms from k on add up to at most E1(d) / 2π < exp(-d) / 2πd a pair, where d is the decay at k.
        decay = narrowest * (((2 * terms - 1) * step) ** 2 / 2)
        if float(decay.clamp(max=30).neg_().exp_().div_(decay).mean()) < 2 * math.pi * SERIES_TOLERANCE:
            return step, terms
    return step, len(effect) * len(rival)


def series_sum(
    effect: Tensor, variance: Tensor, rival: Tensor, rival_variance: Tensor, step: float, terms: int
) -> Tensor:
    """One row of :func:`erf_sum` in time linear in the genes, from the Fourier series of a blurred square wave::

        erf(d / √(2s)) = 4/π Σ_{k odd} sin(ω d) exp(-ω² s / 2) / k,   ω = k · step,   |d| well below π / step

    With d = Y_j - Y_i and s = V_j + V_i each term splits into a factor of j and a sum over i.
    """
    odd = torch.arange(1, 2 * terms, 2, dtype=effect.dtype, device=effect.device)
    frequency = (odd * step)[:, None]
    rate = frequency.square() / -2

    def damping(variances: Tensor) -> Tensor:
        return (rate * variances).clamp_(min=-30).exp_()  # denormal numbers are slow

    cosines, sines = (torch.zeros_like(odd, dtype=torch.float64) for _ in range(2))
    for block in split(len(rival), 12 * terms, CACHE_BYTES):
        phase, weight = frequency * rival[block], damping(rival_variance[block])
        cosines += phase.cos().mul_(weight).sum(1)
        sines += phase.sin_().mul_(weight).sum(1)
    height = (torch.hypot(cosines, sines) * (4 / math.pi) / odd).to(effect.dtype)
    shift = torch.atan2(sines, cosines).to(effect.dtype)[:, None]
    sums = [
        height @ (frequency * effect[block]).sub_(shift).sin_().mul_(damping(variance[block]))
        for block in split(len(effect), 8 * terms, CACHE_BYTES)
    ]
    return torch.cat(sums).double()

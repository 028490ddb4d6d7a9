"""The magnitudes of each object's Zernike moments, which no rotation changes."""

from functools import cache
from math import comb, factorial, pi

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hcs_torch.ops.blocks import budget, split
from hcs_torch.ops.morphology.objects import LANES, Features, Objects, pick

DEGREE = 9
ORDERS = tuple((n, m) for n in range(DEGREE + 1) for m in range(n % 2, n + 1, 2))
CACHE_BYTES = 2 << 20  # the strips' sums are read ten times over, so they should stay near the core


def zernike(objects: Objects, weights: Tensor | None = None) -> Features:
    """30 magnitudes, on the disc about the centroid through the farthest pixel.

    Without ``weights`` (rows, LANES) they describe the mask, over the disc's area; with them, the weights over
    their sum. Each is a fixed combination of the moments sum(w y^p x^q), which are summed along strips,
    where y is constant, and then over the strips.

    >>> round(zernike(Objects.of(torch.ones(1, 7, 9, dtype=torch.int32), 1))["0_0"].item(), 3)
    0.802
    """
    y, x = objects.centred
    radius = objects.max(y.square().addcmul_(x, x)).double().sqrt().clamp(min=0.5)
    strips, length = objects.strips
    padded = None if weights is None else functional.pad(weights.flatten(), (0, LANES))
    lanes = torch.arange(LANES, dtype=torch.float64, device=y.device)
    lane_powers = _powers(lanes)
    mask_sums, scale = functional.pad(lane_powers.cumsum(1), (1, 0)), strips.spread(1 / radius)
    moments = scale.new_empty((len(length), DEGREE + 1, DEGREE + 1))
    for block in split(len(length), 16 * LANES * LANES, budget(y.device, CACHE_BYTES)):
        start, lengths = strips.at[block], length[block].flatten()
        if padded is None:
            sums = mask_sums.index_select(1, lengths)
        else:
            windows = padded.unfold(0, LANES, 1).index_select(0, start.flatten())
            sums = lane_powers @ windows.masked_fill_(lanes >= lengths[:, None], 0).double().T
        sums, left = sums.unflatten(1, start.shape), pick(x, start).double()
        for power in range(DEGREE):  # from powers of the place in a strip to powers of x, by Pascal's triangle
            sums[power + 1 :] += left * sums[power:-1]
        heights = _powers(pick(y, start) * scale[block])
        torch.bmm(heights.transpose(0, 1), sums.permute(1, 2, 0), out=moments[block])
    summed = strips.gather(moments.mul_(_powers(scale[:, 0]).T[:, None]).flatten(1))
    real, imaginary = (torch.from_numpy(_coefficients()).to(y.device) @ summed.T).chunk(2)
    magnitudes = torch.hypot(real, imaginary) / (pi * radius.square() if weights is None else summed[:, 0])
    return {f"{n}_{m}": values for (n, m), values in zip(ORDERS, magnitudes, strict=True)}


def _powers(values: Tensor) -> Tensor:
    powers = values.new_ones((DEGREE + 1, *values.shape))
    for power in range(DEGREE):
        torch.mul(powers[power], values, out=powers[power + 1])
    return powers


@cache
def _coefficients() -> np.ndarray:
    """Of y^p x^q in each polynomial R(r) exp(i m angle): real parts, then imaginary ones."""
    table = np.zeros((len(ORDERS), DEGREE + 1, DEGREE + 1), complex)
    for row, (n, m) in enumerate(ORDERS):
        for k in range((n - m) // 2 + 1):  # the term (x^2 + y^2)^k (x + iy)^m
            s = (n - m) // 2 - k
            radial = (-1) ** s * factorial(n - s) / (factorial(s) * factorial(k + m) * factorial(k))
            for a in range(k + 1):
                for b in range(m + 1):
                    table[row, 2 * a + b, 2 * (k - a) + m - b] += radial * comb(k, a) * comb(m, b) * 1j**b
    return np.concatenate([table.real, table.imag]).reshape(2 * len(ORDERS), -1)

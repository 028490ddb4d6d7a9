"""A line through the origin, where both axes are noisy and some points lie far off it."""

import torch
from torch import Tensor

from hcs_torch.ops.sort import robust_sd

STEPS, OUTLYING = 8, 4.685  # of Tukey's biweight, which ignores a point that is so many sd off the line
BEND = 0.15  # of x: no such line is straighter, so points far along it, which fix the slope, may lie that much off


def robust_slope(x: Tensor, y: Tensor, xx: Tensor, xy: Tensor, error: Tensor) -> Tensor:
    """The slope (rows, 1) of ``y`` on ``x`` (rows, points). NaN takes no part.

    ``xx`` and ``xy`` are the points' products without the part that noise adds, which would flatten the line. A
    point's sd is proportional to its ``error``. The slope stays near 1 unless ``x`` varies by more than its noise.

    >>> x = torch.arange(500.0)[None]
    >>> robust_slope(x, x / 2, x * x, x * x / 2, torch.ones_like(x)).round(decimals=1)
    tensor([[0.5000]])
    """
    doubt = (3 * robust_sd(xx)[:, None]).square_() * xx.isfinite().sum(1, keepdim=True)
    weight = torch.ones_like(x)
    for _ in range(STEPS):
        signal = (weight * xx).nansum(1, keepdim=True).clamp_(min=0)
        change = (weight * (xy - xx)).nansum(1, keepdim=True) * signal / (signal.square() + doubt)
        slope = (1 + change.nan_to_num_()).clamp_(min=0)
        residual = y - slope * x
        variance = (robust_sd(residual / error)[:, None] * error).square_() + (BEND * x).square_()
        weight = (1 - residual.square_() / (OUTLYING**2 * variance)).clamp_(min=0).square_().nan_to_num_()
    return slope

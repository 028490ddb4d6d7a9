"""95% intervals for the midpoints of fitted curves."""

import math

import torch
from torch import Tensor

from hcs_torch.ops.curves.solver import HILL, DoseMeans, linearise, project
from hcs_torch.ops.sort import zeros_at

STEEP = 3.0  # hill times the step in log dose, from which at most one dose lies on the slope
DISTANCES = (1.0, 1.5, 2.0, 3.0, 5.0)  # from the midpoint, in dose steps, at which a steep curve's profile is taken
SLOPES = 8  # tried at each of them


def midpoint_reach(data: DoseMeans, midpoint: Tensor, log_hill: Tensor, allowance: Tensor) -> Tensor:
    """How far below and above each midpoint (2, curves) its interval reaches; infinite where nothing bounds it.

    ``allowance`` is the rise in the mean squared residual that marks a limit: t² rss / (degrees of freedom · wells).
    The interval is Wald's. That of a step between two doses is vast, as its slope is unknown, although its midpoint
    plainly lies between them. There it is cut to where the profile of the residuals passes the allowance.
    """
    loss, _, _, by_midpoint, by_both, by_slope = linearise(data, midpoint, log_hill)
    information = (by_midpoint - by_both * by_both / by_slope.clamp(min=1e-300)).clamp_(min=0)
    wald = (allowance / information).sqrt_().nan_to_num_(torch.inf, torch.inf)
    dose_step = 2 * data.half_range / ((data.weight > 0).sum(0) - 1).clamp_(min=1)
    ceiling = loss + allowance
    is_step = (log_hill.exp() * dose_step > STEEP) & (wald > dose_step) & (ceiling < data.variance)
    steps, reach = zeros_at(~is_step), wald.repeat(2, 1)
    profiled = _profile_reach(data.take(steps), midpoint[steps], dose_step[steps], ceiling[steps])
    return reach.index_copy_(1, steps, profiled.minimum(wald[steps]))


def _profile_reach(data: DoseMeans, midpoint: Tensor, dose_step: Tensor, ceiling: Tensor) -> Tensor:
    """On each side (2, curves), the first distance from which on no slope keeps the loss under the ``ceiling``."""
    data, dose_step, ceiling = data.to(torch.float32), dose_step.float(), ceiling.float()
    hill = torch.logspace(math.log10(HILL[0]), math.log10(HILL[1]), SLOPES, device=midpoint.device)[:, None, None]
    side = torch.arange(-1.0, 2.0, 2.0, device=midpoint.device)[:, None]
    broadcast = data.with_axes(2)
    reach = DISTANCES[0] * dose_step.expand(2, -1)
    for distance, following in zip(DISTANCES, (*DISTANCES[1:], torch.inf), strict=True):
        moved = (midpoint.float() + side * distance * dose_step)[None]
        loss = data.variance - project(broadcast, moved, hill).explained.amax(0)
        reach = reach.where(loss > ceiling, following * dose_step)
    return reach.double()

"""The trends with abundance that bins of equal size miss: among the few scarcest guides, and in a small library."""

import torch
from torch import Tensor

STEP, STEPS = 0.25, 64  # of the log count, from 1 read to millions
CLIP = 3.0  # sd, beyond which a guide counts no further
UNITS = 1 << 20  # the parts of an sd that are summed: sums of integers are the same on every device
STIFFNESS, RIDGE = 300.0, 0.1  # in guides: a bend rests on some dozens, and where there are none the trend fades out
SURE = 25.0  # chi-square. The smoother has about five degrees of freedom, so chance gives it once in 5,000 times
SIDE_MEAN, SIDE_SD = 0.5, 1.1  # of max(z, 0)², if z is standard normal


def follow_abundance(effect: Tensor, variance: Tensor, level: Tensor, null: Tensor) -> tuple[Tensor, Tensor]:
    """Take off each ``effect`` (rows, guides) the trend of the ``null`` guides with their ``level``, a log count.

    Also raise its ``variance`` where, on its side of 0, they scatter more than elsewhere and more than that variance
    says. The two sides differ, as counts near 0 are skewed.
    """
    spread = variance.sqrt()
    z = (effect / spread).clamp_(-CLIP, CLIP).float()
    known = null & z.isfinite()
    z = z.where(known, 0)
    sides = torch.stack([z.clamp(min=0), z.clamp(max=0)], 1).square_().div_(SIDE_SD)
    trends = smoothed(torch.cat([z[:, None], sides], 1), level, known)
    usual = sides.sum(2, keepdim=True) / known.sum(1).clamp_(min=1)[:, None, None]
    above, below = ((usual + trends[:, 1:]) / usual.clamp(min=SIDE_MEAN / SIDE_SD)).clamp_(min=1).unbind(1)
    effect = effect - spread * trends[:, 0]
    return effect, variance * above.where(effect > 0, below)


def smoothed(values: Tensor, level: Tensor, known: Tensor) -> Tensor:
    """Whittaker's smoother of ``values`` (rows, series, guides), less their mean, along ``level`` (rows, guides).

    The values have a variance of 1, and are 0 unless ``known``. A trend that chance explains is 0.
    """
    place = (level.float().nan_to_num_() / STEP).clamp_(0, STEPS - 1.001)[:, None].expand_as(values)
    cell = place[:, :1].round().long()
    counts = cell.new_zeros((len(values), 1, STEPS)).scatter_add_(2, cell, known[:, None].long()).double()
    sums = cell.new_zeros((*values.shape[:2], STEPS)).scatter_add_(2, cell.expand_as(values), (values * UNITS).long())
    sums = (sums - counts * sums.sum(2, keepdim=True) / counts.sum(2, keepdim=True).clamp(min=1)) / UNITS
    identity = torch.eye(STEPS, dtype=torch.float64, device=values.device)
    bends = identity.diff(2, 0)
    trend = torch.linalg.solve_ex(counts * identity + STIFFNESS * bends.T @ bends + RIDGE * identity, sums.mT)[0].mT
    trend = trend.where((trend * sums).sum(2, keepdim=True) > SURE, 0).to(values.dtype)
    lower = place[:, :1].long().expand_as(values)
    return torch.lerp(trend.gather(2, lower), trend.gather(2, lower + 1), place - lower)

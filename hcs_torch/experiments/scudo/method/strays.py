"""Whether a sample has genes that lie far from every group's, as those of a disease that training lacked do.

Such a sample can fit a group in all the markers, and a few dozen genes hardly move a correlation over thousands.
"""

from typing import NamedTuple

from torch import Tensor

from hcs_torch.ops.sort import median

STRAY_GENES = 25  # a disease moves at least so many; fewer would hang on single bad probes
FAILED_RATIO = 2  # a training sample that is so many times as far from its group as the median one sets no range


class Ranges(NamedTuple):
    """Where the normal scores of each group usually lie."""

    means: Tensor  # (groups, genes)
    variances: Tensor  # (genes,) within the groups
    left_out: Tensor  # (samples,) the strayness of each sound training sample, by the ranges of the others


def ranges_of(profiles: Tensor, belongs: Tensor) -> Ranges:
    """The ranges of the training ``profiles`` (samples, genes), where ``belongs`` (samples, groups) is 0 or 1."""
    far = (profiles - belongs @ _means(profiles, belongs)).norm(dim=1)
    sound = far <= FAILED_RATIO * median(far)
    profiles, belongs = profiles[sound], belongs[sound]
    means, sizes = _means(profiles, belongs), belongs @ belongs.sum(0, keepdim=True).T
    residuals = profiles - belongs @ means
    squares, freedom = residuals.square().sum(0), (len(profiles) - belongs.any(0).sum()).clamp(min=2)
    floor = median(squares) / freedom + 1  # added to each gene's variance, which a few samples may put near 0
    apart = residuals * (sizes / (sizes - 1).clamp(min=1))  # from the mean of the group's other samples
    others = (squares - residuals.mul_(apart)).clamp_(min=0).div_(freedom - 1).add_(floor)
    return Ranges(means=means, variances=squares / freedom + floor, left_out=strayness(apart, others)[sizes[:, 0] > 1])


def strayness(residuals: Tensor, variances: Tensor) -> Tensor:
    """How many times as far out a sample's farthest genes lie as its average gene. A new batch moves both alike.

    ``residuals`` (samples, genes) may hold NaN.
    """
    far = residuals.abs().div_(variances.sqrt())
    farthest = far.nan_to_num().topk(min(STRAY_GENES, far.shape[1]), sorted=False).values
    return (farthest.mean(1) / far.nanmean(1)).nan_to_num_(1)


def _means(profiles: Tensor, belongs: Tensor) -> Tensor:
    return belongs.T @ profiles / belongs.sum(0).clamp(min=1)[:, None]

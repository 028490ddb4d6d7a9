"""Filters over the last two axes of images, as sums and maxima of shifted views."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

# The SD that white noise of SD 1 has in the wavelet planes w0, w1 ... and in the smooth planes c0, c1 ...
WAVELET_NOISE = (0.889, 0.2007, 0.0855, 0.0412, 0.0204, 0.0102, 0.0051)
SMOOTH_NOISE = (1.0, 0.273, 0.123, 0.06)
OTSU_BINS = 256


def mirrored(images: Tensor, width: int, axis: int) -> Tensor:
    """Extend ``axis`` (-1 or -2) by ``width`` at both ends, mirrored about the end pixels as often as it takes."""
    size = images.shape[axis]
    if width < size:
        ends = images.narrow(axis, 1, width), images.narrow(axis, size - 1 - width, width)
        return torch.cat([ends[0].flip(axis), images, ends[1].flip(axis)], axis)
    period = max(2 * size - 2, 1)
    at = torch.arange(-width, size + width, device=images.device) % period
    return images.index_select(axis, torch.minimum(at, period - at))


def smooth(images: Tensor, level: int) -> Tensor:
    """One step of the à trous transform: [1, 4, 6, 4, 1] / 16 along both axes, its taps 2 ** ``level`` apart."""
    gap = 1 << level
    for axis in (-2, -1):
        size, wide = images.shape[axis], mirrored(images, 2 * gap, axis)
        a, b, c, d, e = (wide.narrow(axis, tap * gap, size) for tap in range(5))
        images = (a + e).add_(b, alpha=4).add_(d, alpha=4).add_(c, alpha=6)
    return images.mul_(1 / 256)


def smooth_planes(images: Tensor, levels: int) -> Iterator[Tensor]:
    """The planes c0 = ``images``, c1 ... c(``levels``). The wavelet plane w(j) is c(j) - c(j + 1).

    >>> [plane[4, 4].item() for plane in smooth_planes(torch.nn.functional.pad(torch.tensor([[64.0]]), [4] * 4), 1)]
    [64.0, 9.0]
    """
    yield images
    for level in range(levels):
        images = smooth(images, level)
        yield images


def maximum_filter(images: Tensor, radius: int) -> Tensor:
    """The maximum over a square of side 2 ``radius`` + 1, in log2(side) passes an axis."""
    for axis in (-2, -1):
        images, covered = mirrored(images, radius, axis), 1
        while step := min(covered, 2 * radius + 1 - covered):
            size = images.shape[axis] - step
            images, covered = (
                torch.maximum(images.narrow(axis, 0, size), images.narrow(axis, step, size)),
                covered + step,
            )
    return images


def box_filter(images: Tensor, radius: int) -> Tensor:
    """The mean over a square of side 2 ``radius`` + 1, from sums of 1, 2, 4 ... neighbours."""
    side = 2 * radius + 1
    for axis in (-2, -1):
        size, sums = images.shape[axis], mirrored(images, radius, axis)
        images, done = sums.narrow(axis, 0, size), 1
        for bit in range(1, side.bit_length()):
            half = 1 << bit - 1
            sums = sums.narrow(axis, 0, sums.shape[axis] - half) + sums.narrow(axis, half, sums.shape[axis] - half)
            if side >> bit & 1:
                images, done = images + sums.narrow(axis, done, size), done + 2 * half
    return images / side**2


def gaussian_filter(images: Tensor, sd: float) -> Tensor:
    """The mean under a Gaussian, cut at three ``sd``."""
    radius = round(3 * sd)
    weights = [math.exp(-((tap / sd) ** 2) / 2) for tap in range(-radius, radius + 1)]
    for axis in (-2, -1):
        size, wide, images = images.shape[axis], mirrored(images, radius, axis), torch.zeros_like(images)
        for tap, weight in enumerate(weights):
            images.add_(wide.narrow(axis, tap, size), alpha=weight / sum(weights))
    return images


def despeckle(images: Tensor) -> Tensor:
    """Lower each pixel to the brightest of its four neighbours, which removes hot pixels and little else."""
    rows, columns = mirrored(images, 1, -2), mirrored(images, 1, -1)
    around = (
        torch.maximum(rows[..., 2:, :], rows[..., :-2, :]).clamp_(min=columns[..., 2:]).clamp_(min=columns[..., :-2])
    )
    return around.clamp_(max=images)


def valleys(images: Tensor, gap: int) -> Tensor:
    """The Hessian's larger eigenvalue, from pixels ``gap`` apart: high along a dark line, whichever way it runs."""
    wide, (height, width) = mirrored(mirrored(images, gap, -2), gap, -1), images.shape[-2:]

    def shifted(down: int, right: int) -> Tensor:
        return wide.narrow(-2, gap * (1 + down), height).narrow(-1, gap * (1 + right), width)

    upright, level = shifted(1, 0) + shifted(-1, 0), shifted(0, 1) + shifted(0, -1)
    twist = (shifted(1, 1) + shifted(-1, -1)).sub_(shifted(1, -1)).sub_(shifted(-1, 1))
    spread = (upright - level).square_().addcmul_(twist, twist, value=0.25).sqrt_()
    return spread.add_(upright).add_(level).sub_(images, alpha=4).div_(2)


def shrink(images: Tensor, factor: int) -> Tensor:
    """The means of squares of side ``factor``, in one image or in a stack of them."""
    return functional.avg_pool2d(images[None], factor, ceil_mode=True)[0] if factor > 1 else images


def enlarge(image: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Interpolate one ``image`` to ``shape``."""
    return functional.interpolate(image[None, None], shape, mode="bilinear")[0, 0]


def resized(images: Tensor, size: tuple[int, int]) -> Tensor:
    """Interpolate ``images`` (fields, height, width) to ``size``; where they shrink by much, every pixel counts."""
    if images.shape[1:] == size:
        return images
    coarser = 1.5 * size[0] < images.shape[1]
    return functional.interpolate(images[:, None], size, mode="bilinear", antialias=coarser)[:, 0]


def otsu(values: Tensor) -> Tensor:
    """The threshold that leaves the least variance within the two classes of ``values``.

    >>> 2 < otsu(torch.tensor([1.0, 2.0, 8.0, 9.0])).item() < 8
    True
    """
    low, high = values.aminmax()
    width = ((high - low) / OTSU_BINS).clamp(min=torch.finfo(values.dtype).tiny)
    counts = torch.bincount(
        ((values - low) / width).long().clamp_(max=OTSU_BINS - 1).flatten(), minlength=OTSU_BINS
    ).double()
    below, moment = counts.cumsum(0), (counts * torch.arange(OTSU_BINS, device=values.device)).cumsum(0)
    between = (moment[-1] * below - moment * below[-1]).square() / (below * (below[-1] - below)).clamp(min=1)
    return low + (between.argmax() + 1) * width
